#include "zoo/ops/core/attention.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

using Buffer = std::vector<float>;

Buffer Random(size_t size) {
  static std::mt19937 random(0);
  Buffer values(size);
  for (float& value : values) value = std::uniform_real_distribution<float>(-0.5, 0.5)(random);
  return values;
}

TEST(Simd, SigmoidEqualsTheLibrarys) {
  for (float x = -120; x < 120; x += 0.37f) {
    EXPECT_NEAR(simd::Sigmoid(simd::Floats{} + x)[3], 1 / (1 + std::exp(-double{x})), 2e-7);
  }
}

template <int kCount>
void ExpectProductsOfEveryShape() {
  constexpr int64_t k = 5;
  for (int64_t m = 1; m < 18; ++m) {
    for (int64_t n = 8; n <= 120; n += 8) {
      const Buffer a = Random(m * k), b = Random(k * n), before = Random(m * n);
      Buffer c = before;  // Added to in place, which overlapping vectors must not do twice.
      simd::Product{{a.data(), 1, m}, b.data(), c.data(), m, k, n, c.data(), n}.Run<kCount>();
      for (int64_t i = 0; i < m * n; ++i) {
        float expected = before[i];
        for (int64_t p = 0; p < k; ++p) expected += a[p * m + i / n] * b[p * n + i % n];
        ASSERT_NEAR(c[i], expected, 1e-5);
      }
    }
  }
}

TEST(Simd, NarrowProductsEqualThreeLoops) { ExpectProductsOfEveryShape<8>(); }
TEST(Simd, WideProductsEqualThreeLoops) { ExpectProductsOfEveryShape<16>(); }

template <class Float>
AttentionTensors<Float> Views(std::vector<Buffer>& all) {
  return {all[0], all[1], all[2], all[3], {{all[4], all[5], all[6]}, {all[7], all[8], all[9]}}};
}

TEST(Attention, GradientsEqualDifferences) {
  // Four samples of dim 8 over three histories, one of them empty; layers of 16 and 8 units.
  const std::vector<int32_t> offsets = {0, 7, 7, 9}, row_of = {2, 0, 1, 0};
  std::vector<Buffer> inputs;
  for (int size : {32, 72, 128, 8, 128, 64, 16, 128, 8, 8}) inputs.push_back(Random(size));
  const Buffer upstream = Random(32);
  const auto unit = [&] {
    return Attention(Views<const float>(inputs), 8, Lists(offsets, 1, 3, 9), row_of, 0.1f,
                     {false, false});
  };
  Buffer kept(unit().kept_size());
  const auto loss = [&] {
    Buffer pooled(32), weights(unit().pairs());
    unit().Forward(pooled.data(), weights.data(), kept.data(), SerialFor);
    return std::inner_product(pooled.begin(), pooled.end(), upstream.begin(), 0.0);
  };
  std::vector<Buffer> gradients = inputs, without_keeping = inputs;
  loss();
  unit().Backward(kept.data(), upstream.data(), Views<float>(gradients), SerialFor);
  unit().Backward(nullptr, upstream.data(), Views<float>(without_keeping), SerialFor);
  EXPECT_EQ(gradients, without_keeping);
  for (size_t tensor = 0; tensor < inputs.size(); ++tensor) {
    for (size_t i = 0; i < inputs[tensor].size(); i += 3) {
      const float value = inputs[tensor][i], step = 0.02f;
      inputs[tensor][i] = value + step;
      const double above = loss();
      inputs[tensor][i] = value - step;
      ASSERT_NEAR(gradients[tensor][i], (above - loss()) / (2 * step), 5e-5);
      inputs[tensor][i] = value;
    }
  }
}

}  // namespace
}  // namespace zoo
