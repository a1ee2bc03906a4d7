#include <gmock/gmock.h>

#include <cmath>

#include "zoo/ops/core/best_products.h"
#include "zoo/ops/core/sampled_softmax.h"

namespace zoo {
namespace {

using testing::ElementsAre, testing::FloatNear, testing::Pointwise;

TEST(SampledSoftmax, ARareNegativeStandsForMany) {
  // With equal products, the event's own item counts once and the other 1 / Q = 3 times.
  const std::vector<float> queries = {0}, items = {1, 5}, log_q = {-9, -std::log(3.f)};
  const std::vector<int32_t> events = {0}, offsets = {0, 1};
  std::vector<float> of_queries(1), of_items(2);
  const SampledSoftmax softmax{queries, items, log_q, events, Lists(offsets, 1, 1, 1), 1, true};
  EXPECT_NEAR(softmax.Run(of_queries.data(), of_items.data(), SerialFor), std::log(4), 1e-6);
  EXPECT_THAT(of_queries, Pointwise(FloatNear(1e-5), std::vector<float>{0.75 * (5 - 1)}));
}

TEST(BestProducts, LeavesOutWhatIsBarredAndFillsUp) {
  const std::vector<float> queries = {1, -1}, items = {3, 1, 2, 9};
  const bool allowed[] = {true, true, true, false};
  const std::vector<int32_t> barred = {0, 7}, offsets = {0, 2, 2};
  std::vector<int32_t> places(6);
  std::vector<float> scores(6);
  BestProducts{queries, items, {allowed, 4}, barred, Lists(offsets, 1, 2, 2), 1, 1, 3}.Run(
      places.data(), scores.data(), SerialFor);
  EXPECT_THAT(places, ElementsAre(2, 1, -1, 1, 2, 0));
  EXPECT_THAT(scores, ElementsAre(2, 1, -INFINITY, -1, -2, -3));
}

}  // namespace
}  // namespace zoo
