#include <gtest/gtest.h>

#include <random>

#include "zoo/ops/core/gelu.h"
#include "zoo/ops/core/layer_norm.h"
#include "zoo/ops/core/mixed_product.h"

namespace zoo {
namespace {

// Small whole numbers, which bfloat16 holds exactly.
std::vector<float> Drawn(int64_t size) {
  std::mt19937 random(size);
  std::vector<float> values(size);
  for (float& value : values) value = int(random() % 9) - 4;
  return values;
}

TEST(MixedProduct, EqualsTheSumsAtEveryEdge) {
  const int64_t shapes[][3] = {{1, 1, 1}, {9, 3, 49}, {195, 2, 5}, {2, 1027, 3}, {3, 0, 2}};
  for (const auto& [m, k, n] : shapes) {
    const std::vector<float> a = Drawn(m * k), b = Drawn(k * n), bias = Drawn(n);
    for (const simd::Strided left : {simd::Strided{a.data(), k, 1}, {a.data(), 1, m}}) {
      for (const simd::Strided right : {simd::Strided{b.data(), n, 1}, {b.data(), 1, k}}) {
        std::vector<float> c(m * n);
        MixedProduct{left, right, bias.data(), m, k, n}.Run(c.data(), SerialFor);
        for (int64_t i = 0; i < m * n; ++i) {
          float sum = bias[i % n];
          for (int64_t j = 0; j < k; ++j) {
            sum +=
                a[i / n * left.down + j * left.across] * b[j * right.down + i % n * right.across];
          }
          ASSERT_EQ(c[i], sum);
        }
      }
    }
  }
}

TEST(Gelu, EqualsTheErrorFunction) {
  const std::vector<float> inputs = Drawn(37);
  std::vector<float> outputs(inputs.size());
  Gelu(inputs, nullptr, outputs.data(), SerialFor);
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSERT_NEAR(outputs[i], inputs[i] * std::erfc(-inputs[i] / std::sqrt(2)) / 2, 1e-6);
  }
}

TEST(LayerNorm, IgnoresAShiftOfARow) {
  const std::vector<float> inputs = Drawn(11), gamma = Drawn(11), upstream(11, 1.f);
  std::vector<float> of_inputs(11), of_weights(22);
  LayerNorm{inputs, gamma, 1e-5f, true}.Backward(upstream.data(), of_inputs.data(),
                                                 of_weights.data(), SerialFor);
  float total = 0;
  for (const float one : of_inputs) total += one;
  EXPECT_NEAR(total, 0, 1e-5);
  EXPECT_EQ(of_weights.back(), 1);
}

}  // namespace
}  // namespace zoo
