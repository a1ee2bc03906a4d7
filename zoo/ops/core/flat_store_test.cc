#include "zoo/ops/core/flat_store.h"

#include <gmock/gmock.h>

#include <random>
#include <unordered_map>

namespace zoo {
namespace {

float* OpenOne(FlatStore& store, int64_t key) {
  float* row;
  store.Open({&key, 1}, &row);
  return row;
}

// Enough keys for segments to split, memory to be remapped, and some hashes to be equal.
TEST(FlatStore, EqualsAMapThroughGrowthAndErasure) {
  FlatStore store(2);
  std::unordered_map<int64_t, float> expected;
  std::mt19937 random(0);
  std::vector<int64_t> keys(5000);
  std::vector<float*> rows(keys.size());
  for (int round = 0; round < 150; ++round) {
    for (int64_t& key : keys) key = int64_t(random() % 500000) - 1000;
    if (round % 5 == 4) {
      store.Erase(keys);
      for (int64_t key : keys) expected.erase(key);
      continue;
    }
    store.Open(keys, rows.data());
    for (size_t i = 0; i < keys.size(); ++i) ASSERT_EQ(++rows[i][1], ++expected[keys[i]]);
  }
  ASSERT_EQ(store.size(), int64_t(expected.size()));
  std::vector<int64_t> all(store.size());
  std::vector<float> values(2 * store.size());
  store.Export(all.data(), values.data());
  for (size_t i = 0; i < all.size(); ++i) ASSERT_EQ(values[2 * i + 1], expected.at(all[i]));
  for (int64_t key = -2000; key < 501000; ++key) {
    const float* row;
    store.Find({&key, 1}, &row);
    ASSERT_EQ(row[1], expected.count(key) ? expected[key] : 0);
  }
}

TEST(FlatStore, AFreedRowIsUsedAgainAndStartsBlank) {
  FlatStore store(1);
  const int64_t key = 7;
  float* row = OpenOne(store, key);
  *row = 3;
  store.Erase({&key, 1});
  EXPECT_EQ(OpenOne(store, 8), row);
  EXPECT_EQ(*row, 0);
}

}  // namespace
}  // namespace zoo
