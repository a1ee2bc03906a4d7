#include "zoo/ops/core/tower.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "zoo/ops/core/add_up.h"

namespace zoo {
namespace {

std::vector<float> Random(int64_t size) {
  static std::mt19937 random;
  std::vector<float> values(size);
  for (float& value : values) value = std::uniform_real_distribution<float>(-0.5, 0.5)(random);
  return values;
}

// The slope of `loss` along each of `values`, by central differences.
template <class Loss>
void ExpectGradient(std::vector<float>& values, const std::vector<float>& gradient,
                    const Loss& loss) {
  constexpr float kStep = 0.01;
  for (size_t i = 0; i < values.size(); i += 1 + values.size() / 20) {
    const float kept = values[i];
    values[i] = kept + kStep;
    const double above = loss();
    values[i] = kept - kStep;
    EXPECT_NEAR(gradient[i], (above - loss()) / (2 * kStep), 0.01) << i;
    values[i] = kept;
  }
}

// A field of few rows, one of many, and one of lists, at sizes that fill no vector or tile.
TEST(Tower, HasTheGradientOfItsOutputs) {
  constexpr int kSamples = 101, kRows = 300, kDim = 11, kFirst = 21, kLast = 3;
  std::vector<int32_t> few, many, offsets{0}, items, columns(3 * kDim);
  for (int32_t s = 0; s < kSamples; ++s) {
    few.push_back(s % 3), many.push_back(s * 37 % kRows);
    items.insert(items.end(), s % 3, s % 2), offsets.push_back(items.size());
  }
  std::iota(columns.rbegin(), columns.rend(), 0);
  std::vector<std::vector<float>> in = {Random(kRows * kDim), Random(3 * kDim * kFirst),
                                        Random(kFirst * kLast), Random(kFirst), Random(kLast)};
  const Tower tower(
      kSamples, {{in[0].data(), kRows, kDim}},
      {{0, nullptr, few.data(), &columns[0]},
       {0, nullptr, many.data(), &columns[kDim]},
       {0, offsets.data(), items.data(), &columns[2 * kDim]}},
      {{{in[1].data(), 3 * kDim, kFirst}, in[3], {}}, {{in[2].data(), kFirst, kLast}, in[4], {}}},
      Activation::kTanh);
  std::vector<float> upstream = Random(kSamples * kLast), outputs = upstream,
                     kept(tower.kept_size());
  const auto loss = [&] {
    tower.Forward(outputs.data(), kept.data(), SerialFor);
    return std::inner_product(outputs.begin(), outputs.end(), upstream.begin(), 0.0);
  };
  loss();
  auto of = in;
  tower.Backward(kept.data(), upstream.data(),
                 {{of[0].data()}, {of[1].data(), of[2].data()}, {of[3].data(), of[4].data()}},
                 SerialFor);
  for (size_t i = 0; i < in.size(); ++i) ExpectGradient(in[i], of[i], loss);
}

TEST(AddUp, HasTheGradientOfItsSums) {
  constexpr int kRows = 2, kDim = 11;
  const std::vector<int32_t> offsets{0, 1, 2, 2, 5}, index{1, 2, 4, 4, 5};
  std::vector<float> table = Random(7 * kDim), gradient = table;
  std::vector<float> upstream = Random(2 * kRows * kDim), outputs = upstream;
  AddUp sums(table.data(), 7, kDim, kRows);
  sums.Add(Lists(offsets, 2, kRows, index.size()), index, {});
  sums.Backward(&upstream[0], &upstream[kRows * kDim], gradient.data(), SerialFor);
  ExpectGradient(table, gradient, [&] {
    sums.Forward(&outputs[0], &outputs[kRows * kDim], SerialFor);
    return std::inner_product(outputs.begin(), outputs.end(), upstream.begin(), 0.0);
  });
}

}  // namespace
}  // namespace zoo
