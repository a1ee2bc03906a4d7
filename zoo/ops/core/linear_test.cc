#include <gmock/gmock.h>

#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/core/online.h"
#include "zoo/ops/core/sample_cache.h"

namespace zoo {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

// Three samples: {10, 20} and {10, 10} are positive, and {} is negative. They share a row {30}.
struct Three {
  std::vector<int64_t> ids{10, 20, 10, 10}, shared{30}, groups{0, 0, 0};
  std::vector<int32_t> offsets{0, 2, 4, 4}, shared_offsets{0, 1}, row_of{0, 0, 0};
  std::vector<float> labels{1, 1, 0}, weights{1, 1, 1};
  int64_t salt = 0;
  int32_t vocabulary = 0;
  LinearSamples samples{
      {{Lists(offsets, 1, 3, 4), ids.data(), {}, {}, &salt, &vocabulary},
       {Lists(shared_offsets, 1, 1, 1), shared.data(), {}, row_of, &salt, &vocabulary}},
      labels,
      weights};
};

TEST(SampleCache, DropsWhatL1KeepsAtZeroAndSumsTheRest) {
  const Three three;
  SampleCache cache(testing::TempDir());
  cache.Add(three.samples);
  EXPECT_THAT(cache.Seal(1, {}).keys, ElementsAre(10, 30));
  const std::vector<float> zeros(2);
  std::vector<float> gradient(2);
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_DOUBLE_EQ(cache.Pass(zeros, gradient.data(), 2, SerialFor), 3 * std::log(2));
    EXPECT_THAT(gradient, ElementsAre(-1.5, -0.5));
  }
}

TEST(LearnOnline, SgdOnPaper) {
  const Three three;
  const RowLayout layout({{1, 0, RowOptimizer{RowOptimizer::kSgd}}}, 0);
  std::vector<std::unique_ptr<Store>> stores;
  stores.push_back(std::make_unique<FlatStore>(layout.words()));
  Table table(layout, std::move(stores));
  std::vector<float> scores(3);
  LearnOnline(three.samples, three.groups, GroupLoss("logistic"), {2, 1, 0, false}, table,
              scores.data(), SerialFor);
  EXPECT_THAT(scores, ElementsAre(0, 3, FloatEq(1 + 2 / (1 + std::exp(3.0)))));
}

}  // namespace
}  // namespace zoo
