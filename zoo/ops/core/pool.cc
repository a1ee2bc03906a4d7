#include "zoo/ops/core/pool.h"

#include <algorithm>
#include <cmath>

namespace zoo {
namespace {

constexpr int64_t kRowsPerTask = 128;

// Calls loop(dim) with a compile-time constant for the usual widths, which unrolls AddScaled.
template <class Loop>
void WithDim(int64_t dim, const Loop& loop) {
  switch (dim) {
    case 1:
      return Vectorized([&] { loop(std::integral_constant<int, 1>()); });
    case 8:
      return Vectorized([&] { loop(std::integral_constant<int, 8>()); });
    case 16:
      return Vectorized([&] { loop(std::integral_constant<int, 16>()); });
    default:
      return Vectorized([&] { loop(dim); });
  }
}

template <class Dim>
inline void AddScaled(float* __restrict to, const float* __restrict from, float scale, Dim dim) {
  for (int64_t i = 0; i < dim; ++i) to[i] += scale * from[i];
}

}  // namespace

Combiner Combiner::Named(const std::string& name, int length) {
  if (name == "sum") return {kSum, 1};
  if (name == "mean") return {kMean, 1};
  if (name == "sqrtn") return {kSqrtN, 1};
  Require(name == "concat", "unknown combiner ", name);
  Require(length > 0 && length <= 1 << 20, "cannot concatenate to a length of ", length);
  return {kConcat, length};
}

Pooler::Pooler(const Lists& lists, Span<const int32_t> index, Span<const float> weights,
               Span<const Combiner> combiners, int64_t table_rows, int64_t dim, bool added)
    : lists_(lists.Checked()),
      index_(index),
      weights_(weights),
      combiners_(combiners),
      table_rows_(table_rows),
      dim_(dim) {
  Require(index.size() == lists.values && combiners.size() == lists.features,
          "the index or the combiners do not fit the lists");
  Require(weights.empty() || weights.size() == index.size(), "got ", weights.size(),
          " weights for ", index.size(), " ids");
  Require(dim > 0 && dim <= 1 << 20, "cannot pool rows of ", dim, " floats");
  for (int feature = 0; feature < lists.features; ++feature) {
    columns_.push_back(added ? 0 : width_);
    width_ = std::max(width_, columns_.back() + combiners[feature].length * dim);
    const int32_t begin = lists.of(feature)[0], end = lists.of(feature)[lists.rows];
    is_single_.push_back(weights.empty() && lists.IsSingle(feature));
    if (begin == end) continue;
    int32_t first = index[begin], last = first;
    Vectorized([&] {
      int32_t low = first, high = last;
      for (int32_t i = begin; i < end; ++i) {
        low = std::min(low, index[i]);
        high = std::max(high, index[i]);
      }
      first = low, last = high;
    });
    Require(first >= 0 && last < table_rows, "the index points outside the ", table_rows, " rows");
    reaches_.push_back({first, last, {feature}});
  }
}

inline float Pooler::Scale(Combiner::Kind kind, int32_t begin, int32_t end) const {
  if (kind != Combiner::kMean && kind != Combiner::kSqrtN) return 1;
  float total = end - begin;
  if (!weights_.empty()) {
    total = 0;
    for (int32_t i = begin; i < end; ++i) {
      total += kind == Combiner::kMean ? weights_[i] : weights_[i] * weights_[i];
    }
  }
  if (total == 0) return 0;
  return 1 / (kind == Combiner::kMean ? total : std::sqrt(total));
}

// Calls visit(offset in the table, offset in the output, factor) for each id of some rows.
template <class Visit>
inline void Pooler::ForEachTerm(int feature, int64_t first_row, int64_t end_row,
                                const Visit& visit) const {
  const Combiner combiner = combiners_[feature];
  const int32_t *offsets = lists_.of(feature), *index = index_.data();
  const int64_t dim = dim_, width = width_, column = columns_[feature];
  if (is_single_[feature]) {
    index += offsets[0];
    for (int64_t row = first_row; row < end_row; ++row) visit(index[row] * dim, row * width + column, 1.f);
    return;
  }
  const bool is_concat = combiner.kind == Combiner::kConcat;
  for (int64_t row = first_row; row < end_row; ++row) {
    const int32_t begin = offsets[row], length = offsets[row + 1] - begin;
    const int32_t end = begin + (is_concat ? std::min(length, combiner.length) : length);
    const float scale = Scale(combiner.kind, begin, end);
    int64_t output = row * width + column;
    for (int32_t i = begin; i < end; ++i, output += is_concat * dim) {
      visit(index[i] * dim, output, weights_.empty() ? scale : scale * weights_[i]);
    }
  }
}

void Pooler::Forward(const float* table, float* pooled, const ParallelFor& parallel) const {
  parallel(CeilDiv(lists_.rows, kRowsPerTask), [&](int64_t task) {
    const int64_t begin = task * kRowsPerTask, end = std::min(begin + kRowsPerTask, lists_.rows);
    std::fill(pooled + begin * width(), pooled + end * width(), 0.f);
    WithDim(dim_, [&](auto dim) {
      for (int feature = 0; feature < lists_.features; ++feature) {
        ForEachTerm(feature, begin, end, [&](int64_t source, int64_t output, float factor) {
          AddScaled(pooled + output, table + source, factor, dim);
        });
      }
    });
  });
}

// Deduped keys stand vocabulary by vocabulary, so separate vocabularies use separate ranges.
std::vector<Pooler::Reach> Pooler::IndependentFeatures() const {
  std::vector<Reach> sorted = reaches_, merged;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Reach& a, const Reach& b) { return a.first < b.first; });
  for (const Reach& reach : sorted) {
    if (merged.empty() || reach.first > merged.back().last) {
      merged.push_back(reach);
    } else {
      merged.back().last = std::max(merged.back().last, reach.last);
      merged.back().features.push_back(reach.features[0]);
    }
  }
  return merged;
}

void Pooler::Backward(const float* pooled_gradient, float* table_gradient,
                      const ParallelFor& parallel) const {
  // A feature's gradients lie a whole output row apart.
  const int64_t ahead = 12 * width_, last = lists_.rows * width_ - 1;
  std::fill_n(table_gradient, table_rows_ * dim_, 0.f);
  const std::vector<Reach> groups = IndependentFeatures();
  parallel(groups.size(), [&](int64_t group) {
    WithDim(dim_, [&](auto dim) {
      for (int feature : groups[group].features) {
        ForEachTerm(feature, 0, lists_.rows, [&](int64_t source, int64_t output, float factor) {
          __builtin_prefetch(pooled_gradient + std::min(output + ahead, last));
          AddScaled(table_gradient + source, pooled_gradient + output, factor, dim);
        });
      }
    });
  });
}

}  // namespace zoo
