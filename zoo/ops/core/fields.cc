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

void EndList(const Field& field, std::string_view cell, IdColumn& column) {
  if (field.separator &&
      column.ids.size() - (column.ends.empty() ? 0 : column.ends.back()) > kMaxListItems) {
    Refuse(field, cell, "is a list of more than 1,048,576 items");
  }
  column.ends.push_back(column.ids.size());
}

void ReadIds(const Field& field, std::string_view cell, IdColumn& column) {
  ForEachListItem(cell, field.separator, field.tidy, [&](std::string_view item) {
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

void ReadIdWeights(const Field& field, std::string_view cell, IdColumn& column) {
  ForEachListItem(cell, field.separator, field.tidy, [&](std::string_view item) {
    const std::optional<float> weight = TextToNumber(item);
    if (!weight || std::isnan(*weight)) Refuse(field, item, "is not a number");
    column.weights.push_back(*weight);
  });
  if (column.weights.size() != column.ids.size()) Refuse(field, cell, "is not one weight per id");
}

void ReadNumbers(const Field& field, std::string_view cell, std::vector<float>& numbers) {
  const size_t end = numbers.size() + field.width;
  ForEachListItem(cell, field.separator, field.tidy, [&](std::string_view item) {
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
  std::optional<float> number = TextToNumber(cell);
  if (!number) number = TextToLabel(cell);  // A boolean.
  const float label = number.value_or(std::numeric_limits<float>::quiet_NaN());
  const auto within = [&](float top) { return label == -1 || (label >= 0 && label <= top); };
  switch (field.role) {
    case Field::kBinary:
      if (within(1)) return std::max(label, 0.f);
      Refuse(field, cell,
             "is not a label (0 to 1, -1/+1, true/false or yes/no); for numbers or classes, give "
             "--task=regression or --task=multiclass");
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

}  // namespace

Field::Role Field::RoleNamed(const std::string& name) {
  const char* names[] = {"ids",     "parallel_ids", "keys",  "pairs",  "id_weights",
                         "numbers", "binary",       "grade", "number", "count",
                         "class",   "weight",       "group", "text"};
  const auto found = std::find(std::begin(names), std::end(names), name);
  Require(found != std::end(names), "unknown role ", name);
  return Role(found - names);
}

Samples EmptySamples(const std::vector<Field>& fields, std::string_view block) {
  Samples samples;
  // A guess from the first line, which costs no pass over the block.
  const size_t lines =
      block.size() / (std::min(block.find('\n'), block.size()) + fields.size() + 1) * 5 / 4;
  for (const Field& field : fields) {
    const bool follows = field.role == Field::kIdWeights || field.role == Field::kParallelIds;
    Require(!follows || !samples.id_columns.empty(), "a field must follow its ids");
    if (!field.holds_ids()) continue;
    IdColumn& column = samples.id_columns.emplace_back();
    column.ids.reserve(lines);
    column.ends.reserve(lines);
  }
  return samples;
}

void ReadRecord(const std::vector<std::string_view>& cells, const int32_t* cell_of,
                const std::vector<Field>& fields, Samples& samples) {
  IdColumn* column = samples.id_columns.data();
  for (size_t i = 0; i < fields.size(); ++i) {
    const Field& field = fields[i];
    const std::string_view cell = cells[cell_of[i]];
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
        ReadPairs(field, cell, *column++);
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
      case Field::kClass:
        samples.labels.push_back(ReadLabel(field, cell));
        break;
      case Field::kWeight:
        samples.weights.push_back(ReadWeight(field, cell));
        break;
      case Field::kGroup:
        samples.groups.push_back(TextToId(cell, field.id_rule));
        break;
      case Field::kText:
        samples.text.emplace_back(cell);
    }
  }
  ++samples.size;
}

}  // namespace zoo
