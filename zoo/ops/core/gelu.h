// GELU (Hendrycks and Gimpel, 2016): x times the normal distribution's function of x.
#pragma once

#include "zoo/ops/core/simd.h"

namespace zoo {

// Writes GELU of each input; or, given the gradient of those, the gradient of the inputs.
inline void Gelu(Span<const float> inputs, const float* gradient, float* results,
                 const ParallelFor& parallel) {
  constexpr int64_t kPerTask = 1 << 15;
  parallel(CeilDiv(inputs.size(), kPerTask), [&](int64_t task) {
    simd::Widest([&](auto lanes) {
      using Floats = typename simd::Of<lanes>::Floats;
      const int64_t end = std::min(inputs.size(), (task + 1) * kPerTask);
      const auto some = [&](int64_t at, size_t bytes) {
        Floats x = {}, upstream = {};
        std::memcpy(&x, inputs.data() + at, bytes);
        if (gradient) std::memcpy(&upstream, gradient + at, bytes);
        // Abramowitz and Stegun's 26.2.17, which is right to 1e-7.
        const Floats density = 0.39894228f * simd::Exp<lanes>(-0.5f * x * x);
        const Floats t = 1 / (1 + 0.2316419f * (x < 0 ? -x : x));
        const Floats high = 1.781477937f + t * (-1.821255978f + t * 1.330274429f);
        const Floats tail = density * t * (0.31938153f + t * (-0.356563782f + t * high));
        const Floats share = x < 0 ? tail : 1 - tail;
        const Floats result = gradient ? upstream * (share + x * density) : x * share;
        std::memcpy(results + at, &result, bytes);
      };
      int64_t at = task * kPerTask;
      for (; at + lanes <= end; at += lanes) some(at, sizeof(Floats));
      if (at < end) some(at, (end - at) * sizeof(float));
    });
  });
}

}  // namespace zoo
