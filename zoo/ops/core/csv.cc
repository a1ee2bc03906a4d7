#include "zoo/ops/core/csv.h"

#include <algorithm>
#include <numeric>

#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/records.h"

namespace zoo {
namespace {

using Text = std::string_view;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

Text Unpadded(Text cell) {
  cell = Trim(cell);
  const bool is_quoted = cell.size() > 1 && cell.front() == '"' && cell.back() == '"';
  return is_quoted ? cell.substr(1, cell.size() - 2) : cell;
}

// As 1.234 and 12.345.678 are.
bool HasThousands(Text whole) {
  whole.remove_prefix(!whole.empty() && whole[0] == '-');
  for (size_t i = 0; i < whole.size(); ++i) {
    if ((whole.size() - i) % 4 == 0 ? whole[i] != '.' : !IsDigit(whole[i])) return false;
  }
  return whole.size() > 4 && whole[0] > '0';
}

// Appends the item, with a point for its comma if it is a number.
void AppendWithPoint(Text item, const Field& field, std::string& cell) {
  const size_t comma = item.find(','), start = cell.size();
  const Text whole = item.substr(0, comma);
  const bool is_number =
      field.role == Field::kNumbers || field.role == Field::kValue || field.role == Field::kCount;
  if (comma == item.npos && is_number && HasThousands(whole)) {
    Fail("column ", Quoted(field.column), ": ", Quoted(item),
         " may have a decimal point or a mark ",
         "of thousands, as the file has decimal commas; save it without marks of thousands");
  }
  if (comma != item.npos && comma > 0 && comma + 1 < item.size() && IsDigit(item[comma + 1])) {
    cell += whole;
    if (HasThousands(whole))
      cell.erase(std::remove(cell.begin() + start, cell.end(), '.'), cell.end());
    (cell += '.') += item.substr(comma + 1);
    if (TextToNumber(Text(cell).substr(start))) return;
    cell.resize(start);
  }
  cell += item;
}

// A record's cells, one for each field, as a clean file would have had them.
class Tidier {
 public:
  Tidier(const std::vector<Field>& fields, const CsvDialect& dialect)
      : cells(fields.size()),
        cell_of(fields.size()),
        fields_(fields),
        dialect_(dialect),
        own_(fields.size()) {
    std::iota(cell_of.begin(), cell_of.end(), 0);
  }

  void Read(const std::vector<Text>& given) {
    for (size_t i = 0; i < fields_.size(); ++i) {
      const Text cell = given[dialect_.cell_of[i]];
      cells[i] = dialect_.habits & CsvDialect::kPadded ? Unpadded(cell) : cell;
      if (!(dialect_.habits & CsvDialect::kDecimalCommas) || fields_[i].separator == ',') continue;
      own_[i].clear();
      ForEachItem(cells[i], fields_[i].separator, [&](Text item) {
        if (item.data() != cells[i].data()) own_[i] += fields_[i].separator;
        AppendWithPoint(item, fields_[i], own_[i]);
      });
      cells[i] = own_[i];
    }
  }

  std::vector<Text> cells;
  std::vector<int32_t> cell_of;

 private:
  const std::vector<Field>& fields_;
  const CsvDialect& dialect_;
  std::vector<std::string> own_;
};

// As where files were joined end to end.
bool IsHeader(const std::vector<Text>& cells, const CsvDialect& dialect) {
  if (dialect.header.size() < 2 || dialect.header.size() != int64_t(cells.size())) return false;
  // The first may follow a byte-order mark, and the last differs soonest.
  return std::equal(cells.rbegin(), cells.rend() - 1,
                    std::make_reverse_iterator(dialect.header.end())) &&
         cells[0].find(dialect.header[0]) != Text::npos;
}

}  // namespace

Samples ParseCsv(Text block, const std::vector<Field>& fields, const CsvDialect& dialect) {
  Require(dialect.cell_of.size() == int64_t(fields.size()), "each field needs a cell");
  for (int32_t cell : dialect.cell_of) Require(cell >= 0 && cell < dialect.cells, "no such cell");
  Samples samples = EmptySamples(fields, block);
  RecordSplitter records(block, dialect.delimiter, dialect.quotes);
  Tidier tidier(fields, dialect);
  const auto is_blank = [](Text cell) { return Trim(cell).empty(); };
  try {
    while (records.Next()) {
      const std::vector<Text>& cells = records.cells();
      const int found = cells.size();
      const bool may_skip = found != dialect.cells || dialect.habits & CsvDialect::kEmptyRows;
      if ((may_skip && std::all_of(cells.begin(), cells.end(), is_blank)) ||
          IsHeader(cells, dialect))
        continue;
      Require(found == dialect.cells, "expected ", dialect.cells, " cells, found ", found);
      if (dialect.habits & (CsvDialect::kPadded | CsvDialect::kDecimalCommas)) {
        tidier.Read(cells);
        ReadRecord(tidier.cells, tidier.cell_of.data(), fields, samples);
      } else {
        ReadRecord(cells, dialect.cell_of.data(), fields, samples);
      }
    }
  } catch (const Error& error) {
    throw RecordError(error.what(), records.start(), records.last());
  }
  return samples;
}

}  // namespace zoo
