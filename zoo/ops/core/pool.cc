#include "zoo/ops/core/pool.h"

#include <algorithm>
#include <cmath>

namespace zoo {
namespace {

constexpr int64_t kRowsPerTask = 128, kIdsPerTask = 4096;  // At most, and about.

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
               Span<const Combiner> combiners, int64_t table_rows, int64_t dim)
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
    columns_.push_back(width() + combiners[feature].length * dim);
    const int32_t begin = lists.of(feature)[0], end = lists.of(feature)[lists.rows];
    if (begin == end) continue;
    const auto [first, last] = Bounds(index.subspan(begin, end - begin));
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

// Calls visit(offset in the table, offset in the output, factor) for each id of one list.
template <class Visit>
inline void Pooler::ForEachTerm(int feature, int64_t row, const Visit& visit) const {
  const Combiner combiner = combiners_[feature];
  const int32_t begin = lists_.of(feature)[row];
  int32_t end = lists_.of(feature)[row + 1];
  int64_t output = row * width() + columns_[feature], stride = 0;
  if (combiner.kind == Combiner::kConcat) {
    end = begin + std::min(end - begin, combiner.length);
    stride = dim_;
  }
  const float scale = Scale(combiner.kind, begin, end);
  for (int32_t i = begin; i < end; ++i, output += stride) {
    visit(index_[i] * dim_, output, weights_.empty() ? scale : scale * weights_[i]);
  }
}

void Pooler::Forward(const float* table, float* pooled, const ParallelFor& parallel) const {
  const int64_t step =
      std::clamp<int64_t>(kIdsPerTask * lists_.rows / (lists_.values + 1), 1, kRowsPerTask);
  parallel(CeilDiv(lists_.rows, step), [&](int64_t task) {
    const int64_t begin = task * step, end = std::min(begin + step, lists_.rows);
    std::fill(pooled + begin * width(), pooled + end * width(), 0.f);
    WithDim(dim_, [&](auto dim) {
      for (int feature = 0; feature < lists_.features; ++feature) {
        for (int64_t row = begin; row < end; ++row) {
          ForEachTerm(feature, row, [&](int64_t source, int64_t output, float factor) {
            AddScaled(pooled + output, table + source, factor, dim);
          });
        }
      }
    });
  });
}

// Deduped keys stand vocabulary by vocabulary, so separate vocabularies use separate ranges.
void Pooler::Backward(const float* pooled_gradient, float* table_gradient,
                      const ParallelFor& parallel) const {
  constexpr int64_t kLookAhead = 12;  // A feature's gradients lie a whole output row apart.
  const std::vector<Reach> groups = Disjoint(reaches_);
  if (groups.empty()) std::fill_n(table_gradient, table_rows_ * dim_, 0.f);
  parallel(groups.size(), [&](size_t group) {
    const auto [begin, end] = RowsAround(groups, group, table_rows_);
    std::fill(table_gradient + begin * dim_, table_gradient + end * dim_, 0.f);
    WithDim(dim_, [&](auto dim) {
      for (int feature : groups[group].features) {
        for (int64_t row = 0; row < lists_.rows; ++row) {
          const int64_t ahead = std::min(row + kLookAhead, lists_.rows - 1);
          __builtin_prefetch(pooled_gradient + ahead * width() + columns_[feature]);
          ForEachTerm(feature, row, [&](int64_t source, int64_t output, float factor) {
            AddScaled(table_gradient + source, pooled_gradient + output, factor, dim);
          });
        }
      }
    });
  });
}

}  // namespace zoo
