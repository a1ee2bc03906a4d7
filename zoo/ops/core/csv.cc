#include "zoo/ops/core/csv.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/records.h"

namespace zoo {
namespace {

// Calls visit(item) for the cell's items, empty ones too. An empty cell has none.
template <class Visit>
void ForEachItem(std::string_view cell, char separator, const Visit& visit) {
  if (cell.empty()) return;
  for (size_t end; separator && (end = cell.find(separator)) != cell.npos;) {
    visit(cell.substr(0, end));
    cell.remove_prefix(end + 1);
  }
  visit(cell);
}

[[noreturn]] void Refuse(const CsvField& field, std::string_view text, const char* cause) {
  Fail("column ", Quoted(field.column), ": ", Quoted(text), " ", cause);
}

void ReadIds(const CsvField& field, std::string_view cell, IdColumn& column) {
  ForEachItem(cell, field.separator, [&](std::string_view item) {
    // Skipping it would shift this list against the lists that run parallel to it.
    if (item.empty()) Refuse(field, cell, "is a list with an empty item");
    column.ids.push_back(TextToId(item));
  });
  column.ends.push_back(column.ids.size());
}

void ReadIdWeights(const CsvField& field, std::string_view cell, IdColumn& column) {
  ForEachItem(cell, field.separator, [&](std::string_view item) {
    const std::optional<float> weight = TextToNumber(item);
    if (!weight || std::isnan(*weight)) Refuse(field, item, "is not a number");
    column.weights.push_back(*weight);
  });
  if (column.weights.size() != column.ids.size()) Refuse(field, cell, "is not one weight per id");
}

void ReadNumbers(const CsvField& field, std::string_view cell, std::vector<float>& numbers) {
  const size_t end = numbers.size() + field.width;
  ForEachItem(cell, field.separator, [&](std::string_view item) {
    const std::optional<float> number = TextToNumber(item);
    if (!number) {
      Refuse(field, item, "is not a finite number; if the column holds ids, give it `kind: id`");
    }
    numbers.push_back(*number);
  });
  if (cell.empty()) numbers.resize(end, std::numeric_limits<float>::quiet_NaN());
  if (numbers.size() != end) Refuse(field, cell, "is not of the vector's declared length");
}

float ReadLabel(const CsvField& field, std::string_view cell) {
  const std::optional<float> label = TextToLabel(cell);
  if (!label) Refuse(field, cell, "is not a label (0/1, -1/+1, true/false or yes/no)");
  return *label;
}

float ReadWeight(const CsvField& field, std::string_view cell) {
  const std::optional<float> weight = TextToNumber(cell);
  if (!weight || !(*weight >= 0)) Refuse(field, cell, "is not a sample weight (0 or more)");
  return *weight;
}

void ReadRecord(const std::vector<std::string_view>& cells, const std::vector<CsvField>& fields,
                const CsvDialect& dialect, Samples& samples) {
  Require(int(cells.size()) == dialect.cells, "expected ", dialect.cells, " cells, found ",
          cells.size());
  int id_column = 0;
  for (size_t i = 0; i < fields.size(); ++i) {
    const CsvField& field = fields[i];
    const std::string_view cell = cells[dialect.cell_of[i]];
    switch (field.role) {
      case CsvField::kIds:
        ReadIds(field, cell, samples.id_columns[id_column++]);
        break;
      case CsvField::kIdWeights:
        ReadIdWeights(field, cell, samples.id_columns[id_column - 1]);
        break;
      case CsvField::kNumbers:
        ReadNumbers(field, cell, samples.numbers);
        break;
      case CsvField::kLabel:
        samples.labels.push_back(ReadLabel(field, cell));
        break;
      case CsvField::kWeight:
        samples.weights.push_back(ReadWeight(field, cell));
        break;
      case CsvField::kGroup:
        samples.groups.push_back(TextToId(cell));
        break;
      case CsvField::kText:
        samples.text.emplace_back(cell);
    }
  }
  ++samples.size;
}

}  // namespace

CsvField::Role CsvField::RoleNamed(const std::string& name) {
  const char* names[] = {"ids", "id_weights", "numbers", "label", "weight", "group", "text"};
  const auto found = std::find(std::begin(names), std::end(names), name);
  Require(found != std::end(names), "unknown role ", name);
  return Role(found - names);
}

Samples ParseCsv(std::string_view block, const std::vector<CsvField>& fields,
                 const CsvDialect& dialect) {
  Require(dialect.cell_of.size() == int64_t(fields.size()), "each field needs a cell");
  Samples samples;
  const size_t lines = std::count(block.begin(), block.end(), '\n') + 1;
  for (size_t i = 0; i < fields.size(); ++i) {
    Require(dialect.cell_of[i] >= 0 && dialect.cell_of[i] < dialect.cells, "no such cell");
    Require(
        fields[i].role != CsvField::kIdWeights || (i > 0 && fields[i - 1].role == CsvField::kIds),
        "id weights must follow their ids");
    if (fields[i].role != CsvField::kIds) continue;
    IdColumn& column = samples.id_columns.emplace_back();
    column.ids.reserve(lines);
    column.ends.reserve(lines);
  }
  RecordSplitter records(block, dialect.delimiter, dialect.quotes);
  try {
    while (records.Next()) ReadRecord(records.cells(), fields, dialect, samples);
  } catch (const Error& error) {
    throw RecordError(error.what(), records.start());
  }
  return samples;
}

}  // namespace zoo
