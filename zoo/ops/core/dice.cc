#include "zoo/ops/core/dice.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

constexpr int64_t kRowsSummedAsFloats = 64;

template <int kWide>
void SigmoidInPlace(float* values, int64_t size) {
  const int64_t whole = size - size % simd::kLanes;
  simd::ForVectors<kWide>(whole, [=](int64_t i, auto n) {
    simd::At<n>(values + i) = simd::Sigmoid<n>(simd::At<n>(values + i));
  });
  for (int64_t i = whole; i < size; ++i) values[i] = simd::Sigmoid(simd::Floats{} + values[i])[0];
}

}  // namespace

BatchDice::BatchDice(Span<const float> inputs, Span<const float> slopes, float epsilon)
    : inputs_(inputs), slopes_(slopes), epsilon_(epsilon) {
  Require(!slopes.empty() && inputs.size() % slopes.size() == 0, "Dice needs a slope a column");
}

// `term` and `value` take an element's place and its column. They capture by value, or the compiler
// would reload their pointers after each store.
template <class Term>
std::vector<float> BatchDice::ColumnMeans(const Term term) const {
  const int64_t width = slopes_.size(), size = inputs_.size(),
                stretch = kRowsSummedAsFloats * width;
  std::vector<double> sums(width);
  std::vector<float> means(width);
  float* __restrict partial = means.data();
  for (int64_t start = 0; start < size; start += stretch) {
    for (int64_t row = start; row < std::min(start + stretch, size); row += width) {
      for (int64_t j = 0; j < width; ++j) partial[j] += term(row + j, j);
    }
    for (int64_t j = 0; j < width; ++j) sums[j] += std::exchange(partial[j], 0);
  }
  for (int64_t j = 0; j < width; ++j) partial[j] = sums[j] / std::max<int64_t>(size / width, 1);
  return means;
}

template <class Value>
void BatchDice::Fill(float* matrix, const Value value) const {
  const int64_t width = slopes_.size(), size = inputs_.size();
  for (int64_t row = 0; row < size; row += width) {
#pragma GCC ivdep
    for (int64_t j = 0; j < width; ++j) matrix[row + j] = value(row + j, j);
  }
}

std::vector<float> BatchDice::InverseDeviations(const float* variances) const {
  std::vector<float> inverses(variances, variances + slopes_.size());
  for (float& one : inverses) one = 1 / std::sqrt(one + epsilon_);
  return inverses;
}

void BatchDice::Forward(float* outputs, float* gates, float* means, float* variances) const {
  const float *x = inputs_.data(), *slope = slopes_.data();
  const auto copy = [](const std::vector<float>& from, float* to) {
    std::copy(from.begin(), from.end(), to);
  };
  simd::Widest([&](auto lanes) {
    const auto centered = [=](int64_t i, int64_t j) { return x[i] - means[j]; };
    copy(ColumnMeans([=](int64_t i, int64_t) { return x[i]; }), means);
    copy(ColumnMeans([=](int64_t i, int64_t j) { return centered(i, j) * centered(i, j); }),
         variances);
    const auto scales = InverseDeviations(variances);
    Fill(gates,
         [=, scale = scales.data()](int64_t i, int64_t j) { return centered(i, j) * scale[j]; });
    SigmoidInPlace<lanes>(gates, inputs_.size());
    Fill(outputs,
         [=](int64_t i, int64_t j) { return x[i] * (slope[j] + gates[i] * (1 - slope[j])); });
  });
}

void BatchDice::Backward(const float* gates, const float* means, const float* variances,
                         const float* upstream, float* input_gradient,
                         float* slope_gradient) const {
  const auto scales = InverseDeviations(variances);
  const float *x = inputs_.data(), *slope = slopes_.data(), *scale = scales.data();
  const auto normal = [=](int64_t i, int64_t j) { return (x[i] - means[j]) * scale[j]; };
  const auto of_slope = [=](int64_t i, int64_t) { return upstream[i] * x[i] * (1 - gates[i]); };
  const auto of_normal = [=](int64_t i, int64_t j) {
    return of_slope(i, j) * (1 - slope[j]) * gates[i];
  };
  simd::Widest([&](auto) {
    // Every input also moves the batch's mean and deviation.
    const auto shifts = ColumnMeans(of_normal);
    const auto stretches =
        ColumnMeans([=](int64_t i, int64_t j) { return of_normal(i, j) * normal(i, j); });
    Fill(input_gradient,
         [=, shift = shifts.data(), stretch = stretches.data()](int64_t i, int64_t j) {
           return upstream[i] * (slope[j] + gates[i] * (1 - slope[j])) +
                  scale[j] * (of_normal(i, j) - shift[j] - normal(i, j) * stretch[j]);
         });
    const int64_t rows = inputs_.size() / slopes_.size();
    for (float mean : ColumnMeans(of_slope)) *slope_gradient++ = mean * rows;
  });
}

}  // namespace zoo
