#include "zoo/ops/core/lists.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace zoo {
namespace {

constexpr int kLookAhead = 32;

}  // namespace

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

void TakeColumns(const std::vector<Column>& columns, Span<const int32_t> rows,
                 const ParallelFor& parallel) {
  constexpr int64_t kRowsPerTask = 1024;
  if (rows.empty()) return;
  const auto [low, high] = Bounds(rows);
  for (const Column& one : columns) {
    Require(low >= 0 && high < one.rows, "row ", low < 0 ? low : high, " is not among the ",
            one.rows, " rows");
  }
  parallel(CeilDiv(rows.size(), kRowsPerTask), [&](int64_t task) {
    const int64_t end = std::min((task + 1) * kRowsPerTask, rows.size());
    for (const Column one : columns) {
      for (int64_t i = task * kRowsPerTask; i < end && one.width; ++i) {
        Prefetch(one.source + rows[std::min(i + kLookAhead, end - 1)] * one.width, one.width);
        CopyFloats(one.source + rows[i] * one.width, one.width, one.taken + i * one.width);
      }
    }
  });
}

TakenLists::TakenLists(const Lists& source, Span<const int32_t> rows,
                       const std::vector<int>& single, const ParallelFor& parallel)
    : rising_(rows.size()), features_(source.features) {
  constexpr int kBins = 1024;
  const int shift = 64 - __builtin_clzll(source.rows / kBins | 1);
  int32_t bins[kBins + 1] = {};
  for (int32_t row : rows) {
    Require(row >= 0 && row < source.rows, "row ", row, " is not among the ", source.rows, " rows");
    ++bins[(row >> shift) + 1];
  }
  std::partial_sum(bins, bins + kBins, bins);
  for (int32_t at = 0; at < rows.size(); ++at) rising_[bins[rows[at] >> shift]++] = {rows[at], at};

  std::vector<int64_t> with_lists;
  for (int64_t feature = 0; feature < source.features; ++feature) {
    const int64_t first = source.of(feature)[0], last = source.of(feature)[source.rows];
    if (first >= 0 && last - first == source.rows && last <= source.values &&
        std::binary_search(single.begin(), single.end(), feature)) {
      features_[feature].first = first, features_[feature].size = rows.size();
    } else {
      with_lists.push_back(feature);
    }
  }
  parallel(with_lists.size(), [&](int64_t task) {
    const int32_t* from = source.of(with_lists[task]);
    std::vector<Extent> extents(rows.size());
    int64_t size = 0;
    for (int64_t i = 0; i < rows.size(); ++i) {
      if (i + kLookAhead < rows.size()) __builtin_prefetch(from + rows[i + kLookAhead]);
      const auto [begin, end] = extents[i] = {from[rows[i]], from[rows[i] + 1]};
      Require(0 <= begin && begin <= end && end <= source.values, "offsets are out of order");
      size += end - begin;
    }
    features_[with_lists[task]] = {-1, std::move(extents), 0, size};
  });
  for (Feature& one : features_) {
    values_ = (one.start = values_) + one.size;
    Require(values_ <= std::numeric_limits<int32_t>::max(), "a batch cannot hold ", values_,
            " ids");
  }
}

template <class T>
void TakenLists::Gather(const Feature& feature, const T* source, T* taken) const {
  T* to = taken + feature.start;
  if (feature.first >= 0) {
    for (const Place one : rising_) to[one.at] = source[feature.first + one.row];
    return;
  }
  const int64_t rows = rising_.size();
  for (int64_t i = 0; i < rows; ++i) {
    __builtin_prefetch(source + feature.extents[std::min(i + kLookAhead, rows - 1)].begin);
    const auto [begin, end] = feature.extents[i];
    for (int32_t at = begin; at < end; ++at) *to++ = source[at];
  }
}

void TakenLists::Write(const int64_t* ids, Span<const float> weights, const Output& to,
                       const ParallelFor& parallel) const {
  to.offsets[0] = 0;
  parallel(features_.size(), [&, rows = int64_t(rising_.size())](int64_t number) {
    const Feature& feature = features_[number];
    int32_t *ends = to.offsets + number * rows + 1, end = feature.start;
    if (feature.first >= 0) std::iota(ends, ends + rows, end + 1);
    for (const Extent one : feature.extents) *ends++ = end += one.end - one.begin;
    Gather(feature, ids, to.ids);
    if (!weights.empty()) Gather(feature, weights.data(), to.weights);
  });
}

}  // namespace zoo
