#include "zoo/ops/core/lists.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace zoo {

Lists::Lists(Span<const int32_t> offsets, int64_t features, int64_t rows, int64_t values)
    : offsets(offsets), features(features), rows(rows), values(values) {
  Require(features >= 0 && rows >= 0 && rows <= std::numeric_limits<int32_t>::max() &&
              offsets.size() == features * rows + 1,
          "got ", offsets.size(), " offsets for ", features, " features of ", rows, " rows");
}

const Lists& Lists::Checked() const {
  const int64_t last = offsets.size() - 1;
  int falls = 0;
  Vectorized([&] {
    int any = 0;  // A local cannot alias the offsets, so the loop vectorises.
    for (int64_t i = 0; i < last; ++i) any |= offsets[i] > offsets[i + 1];
    falls = any;
  });
  Require(offsets[0] == 0 && offsets[last] == values && !falls,
          "offsets must rise from 0 to the number of values, ", values);
  return *this;
}

bool Lists::IsSingle(int64_t feature) const {
  const int32_t* own = of(feature);
  if (own[rows] - own[0] != rows) return false;
  int others = 0;
  Vectorized([&] {
    int any = 0;
    for (int64_t i = 0; i < rows; ++i) any |= own[i + 1] - own[i] != 1;
    others = any;
  });
  return !others;
}

std::pair<int32_t, int32_t> Bounds(Span<const int32_t> values) {
  std::pair<int32_t, int32_t> bounds;
  Vectorized([&] {
    int32_t least = values[0], most = least;
    for (int32_t value : values) least = std::min(least, value), most = std::max(most, value);
    bounds = {least, most};
  });
  return bounds;
}

TakenLists::TakenLists(const Lists& source, Span<const int32_t> rows, Span<int32_t> offsets,
                       const std::vector<int>& single)
    : offsets_(offsets),
      starts_(new int32_t[offsets.size()]),
      firsts_(source.features, -1),
      rising_(rows.size()) {
  constexpr int kBins = 1024;
  const int shift = 64 - __builtin_clzll(source.rows / kBins | 1);
  int32_t bins[kBins + 1] = {};
  for (int32_t row : rows) {
    Require(row >= 0 && row < source.rows, "row ", row, " is not among the ", source.rows, " rows");
    ++bins[(row >> shift) + 1];
  }
  std::partial_sum(bins, bins + kBins, bins);
  for (int32_t at = 0; at < rows.size(); ++at) rising_[bins[rows[at] >> shift]++] = {rows[at], at};
  int64_t total = 0, list = 0;
  offsets[0] = 0;
  for (int64_t feature = 0; feature < source.features; ++feature) {
    const int32_t* from = source.of(feature);
    const int64_t first = from[0], last = from[source.rows];
    if (first >= 0 && last - first == source.rows && last <= source.values &&
        std::binary_search(single.begin(), single.end(), feature)) {
      firsts_[feature] = first;
      for (int64_t i = 1; i <= rows.size(); ++i) offsets[list + i] = total + i;
      list += rows.size(), total += rows.size();
      continue;
    }
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (i + kLookAhead < rows.size()) __builtin_prefetch(from + rows[i + kLookAhead]);
      const int32_t start = from[rows[i]], end = from[rows[i] + 1];
      Require(0 <= start && start <= end && end <= source.values, "offsets are out of order");
      total += end - start;
      starts_[list] = start;
      offsets[++list] = total;
    }
  }
  Require(total <= std::numeric_limits<int32_t>::max(), "a batch cannot hold ", total, " ids");
}

}  // namespace zoo
