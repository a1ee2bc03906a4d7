// Parses blocks of CSV or TSV into samples.
#pragma once

#include "zoo/ops/core/fields.h"

namespace zoo {

// What differs from file to file.
struct CsvDialect {
  enum Habit { kPadded = 1, kDecimalCommas = 2, kEmptyRows = 4 };

  char delimiter;
  bool quotes;
  int cells;                    // In every record.
  Span<const int32_t> cell_of;  // For each field.
  int habits = 0;
  Span<const std::string> header = {};  // Its cells, if it has one.
};

// Throws RecordError.
Samples ParseCsv(std::string_view block, const std::vector<Field>& fields,
                 const CsvDialect& dialect);

}  // namespace zoo
