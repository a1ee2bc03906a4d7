#include <gmock/gmock.h>

#include "zoo/ops/core/dedupe.h"
#include "zoo/ops/core/pool.h"
#include "zoo/ops/core/share.h"

namespace zoo {
namespace {

using testing::ElementsAre;

// Two features of two rows: {7} {9} and {7, 1} {}.
const std::vector<int64_t> kIds = {7, 9, 7, 1};
const std::vector<int32_t> kOffsets = {0, 1, 2, 4, 4};

TEST(Lists, RefusesOffsetsThatFall) {
  const std::vector<int32_t> offsets = {0, 3, 2, 4, 4};
  EXPECT_THROW(Lists(offsets, 2, 2, 4).Checked(), Error);
}

TEST(Lists, TakesRows) {
  std::vector<int32_t> rows = {1, 0, 0}, offsets(7);
  const TakenLists taken(Lists(kOffsets, 2, 2, 4), rows, {0}, SerialFor);
  std::vector<int64_t> ids(taken.values());
  taken.Write(kIds.data(), {}, {ids.data(), offsets.data(), nullptr}, SerialFor);
  EXPECT_THAT(ids, ElementsAre(9, 7, 7, 7, 1, 7, 1));
  EXPECT_THAT(offsets, ElementsAre(0, 1, 2, 3, 3, 5, 7));
}

TEST(Columns, AreTakenByRowAndRefuseOneThatIsNotThere) {
  const std::vector<float> source = {1, 2, 3, 4, 5, 6};
  std::vector<int32_t> rows = {2, 0};
  std::vector<float> taken(4);
  TakeColumns({{source.data(), 3, 2, taken.data()}}, rows, SerialFor);
  EXPECT_THAT(taken, ElementsAre(5, 6, 1, 2));
  EXPECT_THROW(TakeColumns({{source.data(), 2, 3, taken.data()}}, rows, SerialFor), Error);
}

TEST(Deduper, KeepsVocabulariesApart) {
  Deduper deduper;
  const int64_t salts[] = {0, 16};
  const int32_t labels[] = {5, 3}, repeats[] = {2, 1};
  std::vector<int32_t> index(4), counts(4), found(4);
  std::vector<int64_t> keys(4);
  deduper.Add(Lists(kOffsets, 2, 2, 4), kIds.data(), salts, labels, repeats, index.data());
  ASSERT_EQ(deduper.Find(SerialFor), 4);
  deduper.Write({keys.data(), counts.data(), found.data()}, SerialFor);
  EXPECT_THAT(keys, ElementsAre(7, 9, 23, 17));
  EXPECT_THAT(counts, ElementsAre(2, 1, 2, 2));
  EXPECT_THAT(found, ElementsAre(5, 5, 3, 3));
}

TEST(DistinctRows, SharesOnlyEqualRows) {
  const std::vector<int64_t> ids = {5, 5, 5, 5, 5, 5};
  const std::vector<int32_t> offsets = {0, 1, 2, 4, 5, 6};
  const float numbers[] = {1, 1, 1, 2, 1};
  std::vector<int32_t> row_of(5);
  const TableRows table{Lists(offsets, 1, 5, 6), ids.data(), {}, numbers, 1};
  EXPECT_THAT(DistinctRows(table, row_of.data(), SerialFor), ElementsAre(0, 2, 3));
  EXPECT_THAT(row_of, ElementsAre(0, 0, 1, 2, 0));
}

TEST(KeyIndex, KeepsItsNumbersAsItGrows) {
  KeyIndex index;
  for (int pass = 0; pass < 2; ++pass) {
    for (int64_t i = 0; i < 50000; ++i) ASSERT_EQ(index.Intern(-(i << 32)), i);
  }
}

TEST(Pooler, PoolsAndSendsGradientsBack) {
  const std::vector<int32_t> index = {0, 1, 0, 2};
  const std::vector<Combiner> combiners = {{Combiner::kSum, 1}, {Combiner::kMean, 1}};
  const Pooler pooler(Lists(kOffsets, 2, 2, 4), index, {}, combiners, 3, 1);
  std::vector<float> table = {2, 3, 8}, pooled(4), upstream = {1, 10, 100, 1000};
  pooler.Forward(table.data(), pooled.data(), SerialFor);
  EXPECT_THAT(pooled, ElementsAre(2, 5, 3, 0));
  pooler.Backward(upstream.data(), table.data(), SerialFor);
  EXPECT_THAT(table, ElementsAre(6, 100, 5));
}

}  // namespace
}  // namespace zoo
