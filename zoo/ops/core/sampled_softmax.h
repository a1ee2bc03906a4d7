// The softmax loss of each event of some windows, over a sample of the items, with its gradients.
#pragma once

#include "zoo/ops/core/lists.h"

namespace zoo {

// zoo/ops/sampled_softmax.py says what the inputs are.
struct SampledSoftmax {
  Span<const float> queries, items, log_q;
  Span<const int32_t> events;
  Lists windows;
  int64_t dim;
  bool bars_seen;

  // Returns the summed loss. The gradients are like `queries` and `items`.
  double Run(float* of_queries, float* of_items, const ParallelFor& parallel) const;
};

}  // namespace zoo
