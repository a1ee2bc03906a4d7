// Multi-head scaled dot-product attention within each of some ragged lists (Vaswani et al., 2017).
#pragma once

#include <vector>

#include "zoo/ops/core/lists.h"

namespace zoo {

class SelfAttention {
 public:
  // `projected` is [items, 3, heads, size]: each item's query, key and value. If `causal`, an item
  // attends only to itself and to those before it.
  SelfAttention(Span<const float> projected, const Lists& lists, int64_t heads, int64_t size,
                bool causal);

  // `outputs` and their gradient are [items, heads, size].
  void Forward(float* outputs, const ParallelFor& parallel) const;
  void Backward(const float* of_outputs, float* of_projected, const ParallelFor& parallel) const;

 private:
  class Head;
  template <class Body>
  void ForEachHead(const ParallelFor& parallel, const Body& body) const;

  const float* projected_;
  const int32_t* offsets_;
  int64_t heads_, size_;
  bool causal_;
  std::vector<int64_t> task_starts_{0};  // In the pairs of a list and a head.
};

}  // namespace zoo
