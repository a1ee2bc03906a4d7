// Finds the rows of a sample table that repeat, so that each is stored once.
#pragma once

#include <vector>

#include "zoo/ops/core/lists.h"

namespace zoo {

struct TableRows {
  Lists lists;
  const int64_t* ids;
  Span<const float> weights;  // Parallel to `ids`, or empty.
  const float* numbers;       // [rows, width]
  int64_t width;
};

// Returns where each distinct row first stands, and fills `row_of` with positions in that list.
// Rows are compared bit for bit: the hash only finds candidates.
std::vector<int32_t> DistinctRows(const TableRows& table, int32_t* row_of,
                                  const ParallelFor& parallel);

}  // namespace zoo
