#include "zoo/ops/core/csv.h"

#include "zoo/ops/core/records.h"

namespace zoo {

Samples ParseCsv(std::string_view block, const std::vector<Field>& fields,
                 const CsvDialect& dialect) {
  Require(dialect.cell_of.size() == int64_t(fields.size()), "each field needs a cell");
  for (int32_t cell : dialect.cell_of) Require(cell >= 0 && cell < dialect.cells, "no such cell");
  Samples samples = EmptySamples(fields, block);
  RecordSplitter records(block, dialect.delimiter, dialect.quotes);
  try {
    while (records.Next()) {
      const int cells = records.cells().size();
      Require(cells == dialect.cells, "expected ", dialect.cells, " cells, found ", cells);
      ReadRecord(records.cells(), dialect.cell_of.data(), fields, samples);
    }
  } catch (const Error& error) {
    throw RecordError(error.what(), records.start());
  }
  return samples;
}

}  // namespace zoo
