#include "zoo/ops/core/table.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <thread>

#include "zoo/ops/core/cached_store.h"

namespace zoo {
namespace {

class MapTable : public HashTable {
 public:
  explicit MapTable(int words) : words_(words) {}

  void Read(Span<const int64_t> keys, float* const* rows) override {
    for (int64_t key : keys) {
      const auto found = rows_.find(key);
      found == rows_.end() ? std::fill_n(*rows++, words_, 0.f)
                           : std::copy_n(found->second.begin(), words_, *rows++);
    }
  }
  void Write(Span<const int64_t> keys, const float* const* rows) override {
    for (int64_t key : keys) rows_[key].assign(*rows, *rows + words_), ++rows;
  }
  void Erase(Span<const int64_t> keys) override {
    for (int64_t key : keys) rows_.erase(key);
  }
  void Clear() override { rows_.clear(); }
  int64_t size() const override { return rows_.size(); }

 private:
  int words_;
  std::map<int64_t, std::vector<float>> rows_;
};

// Under SGD at rate 1 from zero, a weight is minus the sum of its gradients.
Table SumTable(int width, int partitions) {
  const RowLayout layout({{width, 0, RowOptimizer{RowOptimizer::kSgd}}}, 0);
  std::vector<std::unique_ptr<Store>> stores;
  for (int i = 0; i < partitions; ++i) {
    const int words = layout.words();
    stores.push_back(std::make_unique<CachedStore>(std::make_unique<MapTable>(words), words));
  }
  return Table(layout, std::move(stores));
}

void AddOne(Table& table, const std::vector<int64_t>& keys) {
  const std::vector<float> gradient(keys.size() * table.layout().parts()[0].width, -1);
  const std::vector<int32_t> ones(keys.size(), 1);
  const float rate = 1;
  table.Push({{keys, ones.data(), ones.data(), 1}, {gradient.data()}, &rate}, SerialFor);
}

std::vector<float> Pulled(Table& table, const std::vector<int64_t>& keys) {
  std::vector<float> weights(keys.size() * table.layout().parts()[0].width);
  table.Pull(keys, false, {weights.data()}, SerialFor);
  return weights;
}

TEST(Table, EqualsAMapThroughManyEvictions) {
  constexpr int kWidth = 250;
  Table table = SumTable(kWidth, 1);
  std::mt19937 random(0);
  std::map<int64_t, float> expected;
  for (int round = 0; round < 60; ++round) {
    std::vector<int64_t> keys(1 + random() % 3000);
    for (int64_t& key : keys) key = random() % (1 + random() % 20000);
    const std::vector<float> weights = Pulled(table, keys);
    for (size_t i = 0; i < keys.size(); ++i) {
      ASSERT_EQ(weights[(i + 1) * kWidth - 1], expected.count(keys[i]) ? expected[keys[i]] : 0);
    }
    if (round % 3 == 0) continue;
    std::sort(keys.begin(), keys.end());
    keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
    AddOne(table, keys);
    for (int64_t key : keys) ++expected[key];
    table.WithStore(0, [&](Store& store) {
      if (round % 7 == 0) static_cast<CachedStore&>(store).Flushed();
      EXPECT_EQ(store.size(), int64_t(expected.size()));
    });
  }
}

TEST(Table, LosesNoConcurrentPush) {
  Table table = SumTable(1, 4);
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int push = 0; push < 500; ++push) AddOne(table, {0, -1, INT64_MIN});
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_THAT(Pulled(table, {0, -1, INT64_MIN, 5}), testing::ElementsAre(2000, 2000, 2000, 0));
}

TEST(CountUse, AddsNoUseForAPushWithoutOne) {
  float row[kHeaderWords] = {};
  CountUse(row, 0, 0, 1);
  EXPECT_FALSE(IsBlank(row));
  CountUse(row, 0, 3, 2);
  CountUse(row, 0, 0, 3);
  EXPECT_EQ(HeaderOf(row).count, 4u);
}

TEST(KeyFilter, HoldsItsKeysAndFewOthers) {
  KeyFilter filter;
  int others = 0;
  for (int64_t key = 0; key < 200000; ++key) filter.Add(key);
  for (int64_t key = 0; key < 200000; ++key) {
    ASSERT_TRUE(filter.MayHold(key));
    others += filter.MayHold(~key);
  }
  EXPECT_LT(others, 10000);
}

TEST(RowOptimizer, AdagradOnPaper) {
  RowOptimizer adagrad{RowOptimizer::kAdagrad};
  adagrad.initial_accumulator = 16;
  float row[] = {1, 0}, gradient = 3;
  adagrad.Apply(row, &gradient, 1, 0.5, 1);
  EXPECT_FLOAT_EQ(row[0], 1 - 0.5 * 3 / 5);
  EXPECT_FLOAT_EQ(row[1], 9);
}

}  // namespace
}  // namespace zoo
