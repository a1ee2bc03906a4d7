#include "zoo/ops/core/sparse_rows.h"

#include <algorithm>
#include <numeric>

namespace zoo {
namespace {

bool AllBelow(Span<const int32_t> values, int64_t limit) {
  uint32_t largest = 0;
  Vectorized([&] {
    uint32_t most = 0;
    for (int32_t value : values) most = std::max<uint32_t>(most, value);
    largest = most;
  });
  return values.empty() || largest < limit;
}

bool AllOnes(Span<const float> values) {
  int others = 0;
  Vectorized([&] {
    int found = 0;
    for (float value : values) found |= value != 1;
    others = found;
  });
  return !others;
}

template <class T>
std::vector<T> ByRow(const Lists& lists, Span<const T> values, std::vector<int32_t> next) {
  constexpr int64_t kRowsAtOnce = 64;  // Their terms stay in the CPU's cache.
  if (lists.features == 1) return {values.begin(), values.end()};
  std::vector<T> arranged(values.size());
  for (int64_t first = 0; first < lists.rows; first += kRowsAtOnce) {
    for (int64_t feature = 0; feature < lists.features; ++feature) {
      const int32_t* at = lists.of(feature);
      for (int64_t row = first; row < std::min(first + kRowsAtOnce, lists.rows); ++row) {
        for (int32_t i = at[row]; i < at[row + 1]; ++i) arranged[next[row]++] = values[i];
      }
    }
  }
  return arranged;
}

}  // namespace

SparseRows::SparseRows(const Lists& lists, Span<const int32_t> positions, Span<const float> weights,
                       Span<const int32_t> row_of, int64_t keys, int64_t samples)
    : offsets(lists.Checked().rows + 1), row_of(row_of) {
  Require(positions.size() == lists.values && AllBelow(positions, keys),
          "the positions do not fit the lists and the keys");
  Require(weights.empty() || weights.size() == positions.size(), "the weights do not fit the ids");
  Require((row_of.empty() ? lists.rows : row_of.size()) == samples && AllBelow(row_of, lists.rows),
          "each sample needs a row");
  for (int64_t feature = 0; feature < lists.features; ++feature) {
    const int32_t* at = lists.of(feature);
    for (int64_t row = 0; row < lists.rows; ++row) offsets[row + 1] += at[row + 1] - at[row];
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  index = ByRow(lists, positions, offsets);
  if (!AllOnes(weights)) values = ByRow(lists, weights, offsets);
}

}  // namespace zoo
