// Parses blocks of CSV or TSV into samples.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "zoo/ops/core/samples.h"

namespace zoo {

// One use of a column. A column may have several, as a feature and as the group key for instance.
struct CsvField {
  enum Role { kIds, kIdWeights, kNumbers, kLabel, kWeight, kGroup, kText };
  static Role RoleNamed(const std::string& name);

  Role role;  // kIdWeights belongs to the kIds field just before it.
  std::string column;
  char separator;  // Between the items of a list; 0 if the cell holds one value.
  int width;       // How many numbers a kNumbers cell holds.
};

// What differs from file to file.
struct CsvDialect {
  char delimiter;
  bool quotes;
  int cells;                    // In every record.
  Span<const int32_t> cell_of;  // For each field.
};

// Throws RecordError.
Samples ParseCsv(std::string_view block, const std::vector<CsvField>& fields,
                 const CsvDialect& dialect);

}  // namespace zoo
