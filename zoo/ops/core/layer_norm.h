// Layer normalisation of each row, or without `centered` T5's division by the root mean square.
#pragma once

#include <cmath>

#include "zoo/ops/core/simd.h"

namespace zoo {

struct LayerNorm {
  Span<const float> inputs, gamma;
  float epsilon;
  bool centered;

  void Forward(const float* beta, float* outputs, const ParallelFor& parallel) const {
    ForEachRow(parallel, [&](int64_t, int64_t at, const float* standard, float, int64_t width) {
      for (int64_t j = 0; j < width; ++j) outputs[at + j] = standard[j] * gamma[j] + beta[j];
    });
  }

  // `of_weights` is the gradient of gamma, and then that of beta.
  void Backward(const float* of_outputs, float* of_inputs, float* of_weights,
                const ParallelFor& parallel) const {
    std::vector<float> by_task(tasks() * 2 * gamma.size());
    ForEachRow(
        parallel, [&](int64_t task, int64_t at, const float* standard, float scale, int64_t width) {
          const float *upstream = of_outputs + at, *factors = gamma.data();
          float* __restrict sums = &by_task[task * 2 * width];
          float* __restrict flow = of_inputs + at;
          for (int64_t j = 0; j < width; ++j) sums[j] += upstream[j] * standard[j];
          for (int64_t j = 0; j < width; ++j) sums[width + j] += upstream[j];
          for (int64_t j = 0; j < width; ++j) flow[j] = upstream[j] * factors[j];
          const float mean = centered ? Mean(flow, nullptr) : 0, along = Mean(flow, standard);
          for (int64_t j = 0; j < width; ++j)
            flow[j] = scale * (flow[j] - mean - along * standard[j]);
        });
    std::fill_n(of_weights, 2 * gamma.size(), 0.f);
    for (size_t at = 0; at < by_task.size(); at += 2 * gamma.size()) {
      AddFloats(&by_task[at], 2 * gamma.size(), of_weights);
    }
  }

 private:
  int64_t per_task() const { return CeilDiv(1 << 16, gamma.size()) * gamma.size(); }
  int64_t tasks() const { return CeilDiv(inputs.size(), per_task()); }

  // Of a row, or of its products with another.
  float Mean(const float* row, const float* other) const {
    simd::Floats sums = {};
    float total = 0;
    int64_t j = 0;
    for (; j + simd::kLanes <= gamma.size(); j += simd::kLanes) {
      sums += other ? simd::At(row + j) * simd::At(other + j) : simd::At(row + j);
    }
    for (; j < gamma.size(); ++j) total += other ? row[j] * other[j] : row[j];
    for (int lane = 0; lane < simd::kLanes; ++lane) total += sums[lane];
    return total / gamma.size();
  }

  template <class Body>
  void ForEachRow(const ParallelFor& parallel, const Body& body) const {
    parallel(tasks(), [&](int64_t task) {
      const int64_t width = gamma.size(), end = std::min(inputs.size(), (task + 1) * per_task());
      simd::Buffer buffer(width);
      simd::Widest([&](auto) {
        float* __restrict standard = buffer.data();
        for (int64_t at = task * per_task(); at < end; at += width) {
          const float *row = inputs.data() + at, mean = centered ? Mean(row, nullptr) : 0;
          for (int64_t j = 0; j < width; ++j) standard[j] = row[j] - mean;
          const float scale = 1 / std::sqrt(Mean(standard, standard) + epsilon);
          for (int64_t j = 0; j < width; ++j) standard[j] *= scale;
          body(task, at, standard, scale, width);
        }
      });
    });
  }
};

}  // namespace zoo
