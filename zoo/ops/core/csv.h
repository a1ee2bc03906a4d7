// Parses blocks of CSV or TSV into samples.
#pragma once

#include "zoo/ops/core/fields.h"

namespace zoo {

// What differs from file to file.
struct CsvDialect {
  char delimiter;
  bool quotes;
  int cells;                    // In every record.
  Span<const int32_t> cell_of;  // For each field.
};

// Throws RecordError.
Samples ParseCsv(std::string_view block, const std::vector<Field>& fields,
                 const CsvDialect& dialect);

}  // namespace zoo
