// Flat samples, column by column, as a parser collects them from one block of text.
#pragma once

#include <string>
#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

struct IdColumn {
  std::vector<int64_t> ids;
  std::vector<float> weights;  // Parallel to `ids`, or empty if all are 1.
  std::vector<int32_t> ends;   // Of each sample's list.
};

struct Samples {
  int64_t size = 0;
  std::vector<IdColumn> id_columns;
  // These hold one sample after the other.
  std::vector<float> numbers, labels, weights;
  std::vector<int64_t> groups;
  std::vector<std::string> text;
};

constexpr size_t kMaxListItems = 1 << 20;

// A mistake in the record that starts at `offset` in its block, and ends in the line of `last`.
struct RecordError : Error {
  RecordError(const std::string& cause, size_t offset, size_t last = 0)
      : Error(cause), offset(offset), last(last) {}
  size_t offset, last;
};

int64_t CountIds(const std::vector<Samples>& blocks);

// Joins the blocks' lists feature by feature, as a Batch holds them. `weights` may be null.
void JoinIdColumns(const std::vector<Samples>& blocks, int features, int64_t* ids, int32_t* offsets,
                   float* weights);

}  // namespace zoo
