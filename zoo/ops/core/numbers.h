// Scales and buckets a batch's numbers. zoo/data/numbers.py has the rules, as the twins.
#pragma once

#include <algorithm>
#include <cmath>

#include "zoo/ops/core/base.h"

namespace zoo {

struct NumberScale {
  float operator()(float x) const {
    if (std::isnan(x)) return 0;
    if (is_log) x = std::copysign(std::log(1 + std::abs(x)), x);
    return std::min(std::max((x - center) / spread, -limit), limit);
  }

  bool is_log;
  float center, spread, limit;
};

// For each of `rows` numbers that lie `stride` apart: how many boundaries it reaches.
inline void BucketNumbers(const float* numbers, int64_t rows, int64_t stride,
                          Span<const float> boundaries, int64_t missing, int64_t* buckets) {
  constexpr int64_t kAtOnce = 64;
  for (int64_t start = 0; start < rows; start += kAtOnce) {
    const int64_t size = std::min(kAtOnce, rows - start);
    float values[kAtOnce] = {};
    int32_t reached[kAtOnce] = {};
    for (int64_t i = 0; i < size; ++i) values[i] = numbers[(start + i) * stride];
    for (const float boundary : boundaries) {
      for (int64_t i = 0; i < kAtOnce; ++i) reached[i] += values[i] >= boundary;
    }
    for (int64_t i = 0; i < size; ++i)
      buckets[start + i] = std::isnan(values[i]) ? missing : reached[i];
  }
}

}  // namespace zoo
