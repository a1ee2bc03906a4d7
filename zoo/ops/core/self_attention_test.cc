#include "zoo/ops/core/self_attention.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace zoo {
namespace {

TEST(SelfAttention, GradientsEqualDifferences) {
  const std::vector<int32_t> offsets = {0, 0, 1, 52, 55};  // One list has two tiles.
  constexpr int64_t kHeads = 2, kSize = 3, kItems = 55;
  std::mt19937 random(0);
  std::vector<float> inputs(kItems * 3 * kHeads * kSize), upstream(inputs.size() / 3);
  for (auto* some : {&inputs, &upstream}) {
    for (float& value : *some) value = std::uniform_real_distribution<float>(-1, 1)(random);
  }
  for (const bool causal : {false, true}) {
    const SelfAttention attention(inputs, Lists(offsets, 1, 4, kItems), kHeads, kSize, causal);
    const auto loss = [&] {
      std::vector<float> outputs(upstream.size());
      attention.Forward(outputs.data(), SerialFor);
      return std::inner_product(outputs.begin(), outputs.end(), upstream.begin(), 0.0);
    };
    std::vector<float> gradient(inputs.size());
    attention.Backward(upstream.data(), gradient.data(), SerialFor);
    for (size_t i = 0; i < inputs.size(); i += 7) {
      const float value = inputs[i], step = 0.02f;
      inputs[i] = value + step;
      const double above = loss();
      inputs[i] = value - step;
      ASSERT_NEAR(gradient[i], (above - loss()) / (2 * step), 1e-4);
      inputs[i] = value;
    }
  }
}

}  // namespace
}  // namespace zoo
