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
};

// No samples yet, with room for the lines of `block`.
Samples EmptySamples(const std::vector<Field>& fields, std::string_view block);

// Adds the sample whose field i has the text cells[cell_of[i]].
void ReadRecord(const std::vector<std::string_view>& cells, const int32_t* cell_of,
                const std::vector<Field>& fields, Samples& samples);

}  // namespace zoo
