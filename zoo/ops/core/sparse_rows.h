// A batch as a linear model sees it: sums of weights, each times a value.
#pragma once

#include <vector>

#include "zoo/ops/core/lists.h"

namespace zoo {

// Some features of one sample table, with each row's terms together.
struct SparseRows {
  // `positions` points each value of `lists` at one of `keys` weights. `weights` is parallel to
  // it, or empty. `row_of` is empty for the main table.
  SparseRows(const Lists& lists, Span<const int32_t> positions, Span<const float> weights,
             Span<const int32_t> row_of, int64_t keys, int64_t samples);

  int64_t rows() const { return offsets.size() - 1; }

  // Calls visit(position, value) for each of a sample's terms.
  template <class Visit>
  void ForEachTerm(int64_t sample, const Visit& visit) const {
    const int64_t row = row_of.empty() ? sample : row_of[sample];
    const int32_t* const at = index.data();
    const float* const by = values.data();
    const int32_t begin = offsets[row], end = offsets[row + 1];
    if (values.empty()) {
      for (int32_t i = begin; i < end; ++i) visit(at[i], 1.f);
    } else {
      for (int32_t i = begin; i < end; ++i) visit(at[i], by[i]);
    }
  }

  std::vector<int32_t> offsets, index;
  std::vector<float> values;  // Parallel to `index`, or empty if all are 1.
  Span<const int32_t> row_of;
};

struct LinearSamples {
  std::vector<SparseRows> parts;
  Span<const float> labels, weights;

  int64_t size() const { return labels.size(); }
};

}  // namespace zoo
