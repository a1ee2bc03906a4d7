#include "zoo/ops/core/skipgram.h"

#include <gmock/gmock.h>

#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/core/walks.h"
#include "zoo/ops/core/windows.h"

namespace zoo {
namespace {

using Ints = std::vector<int32_t>;
using Longs = std::vector<int64_t>;
using Doubles = std::vector<double>;

TEST(AliasTables, DrawByWeightWithinEachTable) {
  const AliasTables tables(Longs{0, 3, 3, 4}, Ints{0, 1, 2, 3}, Doubles{1, 0, 3, 5});
  Random random(0, 0);
  int counts[4] = {};
  for (int i = 0; i < 40000; ++i) ++counts[tables.Draw(0, random)];
  EXPECT_NEAR(counts[0], 10000, 300);
  EXPECT_EQ(counts[1] + counts[3], 0);
  EXPECT_TRUE(tables.IsEmpty(1));
  EXPECT_EQ(tables.Draw(2, random), 3);
  EXPECT_THROW(AliasTables(Longs{0, 1}, Ints{0}, Doubles{0}), Error);
}

TEST(Graph, AWalkStopsAtADeadEnd) {
  const Graph graph(1, Longs{0, 1, 2, 2}, Ints{1, 2}, Doubles{1, 1});
  Ints walk(5);
  graph.Walk(0, Ints{0}, Random(0, 0), walk);
  EXPECT_THAT(walk, testing::ElementsAre(0, 1, 2, -1, -1));
  EXPECT_THROW(graph.Walk(3, Ints{0}, Random(0, 0), walk), Error);
}

TEST(SkipGram, UntrainedRowsLoseLogTwoForEachOutput) {
  const float settings[RowOptimizer::kNumSettings] = {};
  const RowOptimizer sgd = RowOptimizer::Named("sgd", settings);
  const RowLayout layout({{11, 0.1, sgd}, {11, 0, sgd}, {1, 0, sgd}}, 0);
  std::vector<std::unique_ptr<Store>> stores;
  stores.push_back(std::make_unique<FlatStore>(layout.words()));
  Table table(layout, std::move(stores));
  const WindowSampler sampler(Ints{0, 1, -1, 2}, std::vector<float>(3, 1), Ints(3),
                              AliasTables(Longs{0, 3}, Ints{0, 1, 2}, Doubles{1, 1, 1}));
  const Windows drawn = sampler.Draw(Ints{0, 1, 2, 3, kBreak, 1}, 1, 7, Random(0, 0));
  const Longs keys(drawn.distinct.begin(), drawn.distinct.end());
  const Uses uses{keys, drawn.counts.data(), drawn.counts.data(), 1};
  const SkipGramResult result =
      LearnSkipGram({uses, drawn.tokens, drawn.reaches, drawn.noise, drawn.noise_at, 7, {}, 0, 0},
                    table, SerialFor);
  EXPECT_EQ(result.pairs, 4);
  EXPECT_NEAR(result.loss, 4 * 8 * std::log(2), 1e-4);
}

}  // namespace
}  // namespace zoo
