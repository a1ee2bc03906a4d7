// A matrix product in mixed precision: the factors are rounded to bfloat16, and the sums are
// floats.
#pragma once

#include "zoo/ops/core/simd.h"

namespace zoo {

// Whether this CPU multiplies bfloat16s itself. On any other, the product is right but slow.
bool HasBfloat16();

// c[m, n] = a[m, k] @ b[k, n] + bias[n]. Each of `a` and `b` is dense, or a dense one's transpose.
struct MixedProduct {
  simd::Strided a, b;
  const float* bias;  // Or null.
  int64_t m, k, n;

  void Run(float* c, const ParallelFor& parallel) const;
};

}  // namespace zoo
