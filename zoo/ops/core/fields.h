// Turns a record's cells into a sample. Each text format only has to find the cells.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "zoo/ops/core/list_text.h"
#include "zoo/ops/core/samples.h"

namespace zoo {

// One use of a column. A column may have several, as a feature and as the group key for instance.
struct Field {
  enum Role {
    kIds,
    kParallelIds,  // As many as the id field before it has.
    kKeys,         // XDL's `key[:1],...`
    kPairs,        // XDL's `key[:weight],...`
    kIdWeights,    // Of the id field just before it.
    kNumbers,
    kBinary,  // From here to kClass, the kinds of label in data/targets.py.
    kGrade,
    kValue,
    kCount,
    kNamed,  // Its first class is the positive one. Without a second, all others are negative.
    kClass,
    kWeight,
    kGroup,
    kText,
  };
  static Role RoleNamed(const std::string& name);
  bool holds_ids() const { return role <= kPairs; }
  bool is_label() const { return role >= kBinary && role <= kClass; }

  Role role;
  std::string column;
  char separator;  // Between the items of a list; 0 if the cell holds one value.
  int width;       // How many numbers a kNumbers cell holds.
  int id_rule = kIdRule;
  bool tidy = false;                              // See ForEachListItem.
  std::unordered_map<int64_t, int> classes = {};  // Their numbers, by the ids of their names.
  bool splits_items = false;  // Whether the text in a real list is split too, as in ["39,68"].
  bool is_bag = false;        // Whether a real list's empty items are dropped, wherever they are.
};

// A cell of a format that has real lists. Unless it is one, its one item is read as text is.
struct Cell {
  void Clear() { items.clear(), is_given = is_list = is_rounded = false; }
  void Add(std::string_view item) {
    Require(items.size() < kMaxListItems, "a list has more than 1,048,576 items");
    items.push_back(item);
  }

  std::vector<std::string_view> items;
  bool is_given = false, is_list = false;
  bool is_rounded = false;  // Whether an item was a float too large to be an exact id.
};

// No samples yet, with room for about so many, or for the lines of `block`.
Samples EmptySamples(const std::vector<Field>& fields, size_t records);
Samples EmptySamples(const std::vector<Field>& fields, std::string_view block);

// Adds the sample whose field i has the cell cells[cell_of[i]].
void ReadRecord(const std::vector<std::string_view>& cells, const int32_t* cell_of,
                const std::vector<Field>& fields, Samples& samples);
void ReadRecord(const std::vector<Cell>& cells, const int32_t* cell_of,
                const std::vector<Field>& fields, Samples& samples);

}  // namespace zoo
