// For each user, the items with the largest dot products. No matrix of all the scores is made.
#pragma once

#include "zoo/ops/core/lists.h"

namespace zoo {

// zoo/ops/best_products.py says what the inputs are.
struct BestProducts {
  Span<const float> queries, items;
  Span<const bool> allowed;
  Span<const int32_t> barred;
  Lists users;  // Of `barred`.
  int64_t interests, dim, top;

  // Both are [users, top].
  void Run(int32_t* places, float* scores, const ParallelFor& parallel) const;
};

}  // namespace zoo
