#include "zoo/ops/core/fields.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "zoo/ops/core/cells.h"

namespace zoo {
namespace {

[[noreturn]] void Refuse(const Field& field, std::string_view text, const char* cause) {
  Fail("column ", Quoted(field.column), ": ", Quoted(text), " ", cause);
}

std::string Joined(const Field&, std::string_view cell) { return std::string(cell); }

std::string Joined(const Field& field, const Cell& cell) {
  std::string text;
  for (const std::string_view& item : cell.items) {
    if (&item != cell.items.data()) text += field.separator ? field.separator : '|';
    text += item;
  }
  return text;
}

[[noreturn]] void Refuse(const Field& field, const Cell& cell, const char* cause) {
  Refuse(field, Joined(field, cell), cause);
}

std::string_view OneValue(const Field&, std::string_view cell) { return cell; }

std::string_view OneValue(const Field& field, const Cell& cell) {
  if (cell.items.size() > 1) {
    Refuse(field, cell, "is a list; a feature then needs `kind: ids` or `kind: vector`");
  }
  return cell.items.empty() ? std::string_view() : cell.items[0];
}

void RequireExact(const Field&, std::string_view) {}

void RequireExact(const Field& field, const Cell& cell) {
  if (!cell.is_rounded) return;
  Refuse(field, cell, "is a float too large to hold an id exactly; write ids as int64 or bytes");
}

template <class Visit>
void ForEachOf(const Field& field, std::string_view cell, const Visit& visit) {
  ForEachListItem(cell, field.separator, field.tidy, visit);
}

template <class Visit>
void ForEachOf(const Field& field, const Cell& cell, const Visit& visit) {
  if (!cell.is_list || !field.separator) return ForEachOf(field, OneValue(field, cell), visit);
  size_t size = cell.items.size();
  while (field.holds_ids() && size && cell.items[size - 1].empty()) --size;  // They are padding.
  for (std::string_view item : Span<const std::string_view>(cell.items.data(), size)) {
    if (field.is_bag && item.empty()) continue;
    if (!field.splits_items || item.empty()) {
      visit(item);
    } else {
      ForEachOf(field, item, [&](std::string_view piece) {
        if (!piece.empty()) visit(piece);
      });
    }
  }
}

template <class AnyCell>
void EndList(const Field& field, const AnyCell& cell, IdColumn& column) {
  if (field.separator &&
      column.ids.size() - (column.ends.empty() ? 0 : column.ends.back()) > kMaxListItems) {
    Refuse(field, cell, "is a list of more than 1,048,576 items");
  }
  column.ends.push_back(column.ids.size());
}

template <class AnyCell>
void ReadIds(const Field& field, const AnyCell& cell, IdColumn& column) {
  RequireExact(field, cell);
  ForEachOf(field, cell, [&](std::string_view item) {
    // Skipping it would shift this list against the lists that run parallel to it.
    if (item.empty()) Refuse(field, cell, "is a list with an empty item");
    column.ids.push_back(TextToId(item, field.id_rule));
  });
  EndList(field, cell, column);
}

void ReadPairs(const Field& field, std::string_view cell, IdColumn& column) {
  if (!field.separator && cell.find(',') != cell.npos) {
    Refuse(field, cell, "is a list; give the feature `kind: ids`");
  }
  ForEachItem(cell, field.separator, [&](std::string_view item) {
    const size_t colon = item.find(':');
    const std::optional<float> value =
        colon == item.npos ? 1 : TextToNumber(item.substr(colon + 1));
    if (item.empty() || colon == 0) Refuse(field, cell, "is a list with an empty key");
    if (!value || std::isnan(*value)) Refuse(field, item, "has a value that is not a number");
    if (field.role == Field::kKeys && *value != 1) {
      Refuse(field, item, "has a value, which would be lost; give the feature `weights`");
    }
    column.ids.push_back(TextToId(item.substr(0, colon), field.id_rule));
    if (field.role == Field::kPairs) column.weights.push_back(*value);
  });
  EndList(field, cell, column);
}

template <class AnyCell>
void ReadIdWeights(const Field& field, const AnyCell& cell, IdColumn& column) {
  ForEachOf(field, cell, [&](std::string_view item) {
    const std::optional<float> weight = TextToNumber(item);
    if (!weight || std::isnan(*weight)) Refuse(field, item, "is not a number");
    column.weights.push_back(*weight);
  });
  if (column.weights.size() != column.ids.size()) Refuse(field, cell, "is not one weight per id");
}

template <class AnyCell>
void ReadNumbers(const Field& field, const AnyCell& cell, std::vector<float>& numbers) {
  const size_t end = numbers.size() + field.width;
  ForEachOf(field, cell, [&](std::string_view item) {
    std::optional<float> number = TextToNumber(item);
    if (!number) number = TextToLabel(item);  // A boolean.
    if (!number) {
      Refuse(field, item,
             "is not a finite number; empty the cell, or for ids give the column `kind: id`");
    }
    numbers.push_back(*number);
  });
  if (numbers.size() + field.width == end)
    numbers.resize(end, std::numeric_limits<float>::quiet_NaN());
  if (numbers.size() != end) Refuse(field, cell, "is not of the vector's declared length");
}

// The messages are those of data/targets.py.
float ReadLabel(const Field& field, std::string_view cell) {
  if (field.role == Field::kClass) {
    const auto found = field.classes.find(TextToId(Trim(cell)));
    if (found != field.classes.end()) return found->second;
    Refuse(field, cell, "is none of the model's classes; --max_bad_rows skips such rows");
  }
  if (field.role == Field::kNamed) {
    const auto found = field.classes.find(TextToId(Trim(cell)));
    if (found != field.classes.end()) return found->second == 0;
    if (field.classes.size() == 1 && !Trim(cell).empty()) return 0;
    Refuse(field, cell, "is none of the label's classes; --max_bad_rows skips such rows");
  }
  std::optional<float> number = TextToNumber(cell);
  if (!number) number = TextToLabel(cell);  // A boolean.
  const float label = number.value_or(std::numeric_limits<float>::quiet_NaN());
  const auto within = [&](float top) { return label == -1 || (label >= 0 && label <= top); };
  switch (field.role) {
    case Field::kBinary:
      if (within(1)) return std::max(label, 0.f);
      Refuse(field, cell,
             "is not a label (0 to 1, -1/+1, true/false or yes/no); for numbers or classes, give "
             "--task=regression or --task=multiclass, or name the --positive class");
    case Field::kGrade:  // The gain of the highest, 2^30 - 1, stays far inside a float.
      if (within(30)) return std::max(label, 0.f);
      Refuse(field, cell, "is not a grade (0 to 30)");
    case Field::kCount:
      if (label >= 0) return label;
      Refuse(field, cell, "is not a number of 0 or more, which this --task and --loss need");
    default:
      if (!std::isnan(label)) return label;
      Refuse(field, cell, "is not a finite number, which this --task needs");
  }
}

float ReadWeight(const Field& field, std::string_view cell) {
  const std::optional<float> weight = TextToNumber(cell);
  if (!weight || !(*weight >= 0)) Refuse(field, cell, "is not a sample weight (0 or more)");
  return *weight;
}

template <class AnyCell>
void ReadCells(const std::vector<AnyCell>& cells, const int32_t* cell_of,
               const std::vector<Field>& fields, Samples& samples) {
  IdColumn* column = samples.id_columns.data();
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    const AnyCell& cell = cells[cell_of[i]];
    switch (field.role) {
      case Field::kIds:
        ReadIds(field, cell, *column++);
        break;
      case Field::kParallelIds:
        ReadIds(field, cell, *column++);
        if (column[-1].ids.size() != column[-2].ids.size()) {
          Refuse(field, cell, "is not as long as the list that it runs parallel to");
        }
        break;
      case Field::kKeys:
      case Field::kPairs:
        ReadPairs(field, OneValue(field, cell), *column++);
        break;
      case Field::kIdWeights:
        ReadIdWeights(field, cell, column[-1]);
        break;
      case Field::kNumbers:
        ReadNumbers(field, cell, samples.numbers);
        break;
      case Field::kBinary:
      case Field::kGrade:
      case Field::kValue:
      case Field::kCount:
      case Field::kNamed:
      case Field::kClass:
        samples.labels.push_back(ReadLabel(field, OneValue(field, cell)));
        break;
      case Field::kWeight:
        samples.weights.push_back(ReadWeight(field, OneValue(field, cell)));
        break;
      case Field::kGroup:
        RequireExact(field, cell);
        samples.groups.push_back(TextToId(OneValue(field, cell), field.id_rule));
        break;
      case Field::kText:
        samples.text.push_back(Joined(field, cell));
    }
  }
  ++samples.size;
}

}  // namespace

Field::Role Field::RoleNamed(const std::string& name) {
  const char* names[] = {"ids",     "parallel_ids", "keys",   "pairs",  "id_weights",
                         "numbers", "binary",       "grade",  "number", "count",
                         "named",   "class",        "weight", "group",  "text"};
  const auto found = std::find(std::begin(names), std::end(names), name);
  Require(found != std::end(names), "unknown role ", name);
  return Role(found - names);
}

Samples EmptySamples(const std::vector<Field>& fields, std::string_view block) {
  // A guess from the first line, which costs no pass over the block.
  const size_t first = std::min(block.find('\n'), block.size());
  return EmptySamples(fields, block.size() / (first + fields.size() + 1));
}

Samples EmptySamples(const std::vector<Field>& fields, size_t records) {
  Samples samples;
  for (const Field& field : fields) {
    const bool follows = field.role == Field::kIdWeights || field.role == Field::kParallelIds;
    Require(!follows || !samples.id_columns.empty(), "a field must follow its ids");
    if (!field.holds_ids()) continue;
    IdColumn& column = samples.id_columns.emplace_back();
    column.ids.reserve(records * 5 / 4);
    column.ends.reserve(records * 5 / 4);
  }
  return samples;
}

void ReadRecord(const std::vector<std::string_view>& cells, const int32_t* cell_of,
                const std::vector<Field>& fields, Samples& samples) {
  ReadCells(cells, cell_of, fields, samples);
}

void ReadRecord(const std::vector<Cell>& cells, const int32_t* cell_of,
                const std::vector<Field>& fields, Samples& samples) {
  ReadCells(cells, cell_of, fields, samples);
}

}  // namespace zoo
