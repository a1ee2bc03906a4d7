#include "zoo/ops/core/add_up.h"

#include <algorithm>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

constexpr int64_t kRowsPerTask = 128;

// Calls loop(each), where each(body) calls body(i, lanes) for vectors that cover `dim` floats.
template <class Loop>
void WithVectors(int64_t dim, const Loop& loop) {
  simd::Widest([&](auto lanes) {
    if (dim == 1) return loop([](auto body) { body(0, simd::Lanes<1>()); });
    if (dim == 16)
      return loop([](auto body) { simd::ForVectors<decltype(lanes)::value>(16, body); });
    loop([dim](auto body) {
      simd::ForVectors<simd::kLanes>(dim, body);
      for (int64_t i = dim / simd::kLanes * simd::kLanes; i < dim; ++i) body(i, simd::Lanes<1>());
    });
  });
}

}  // namespace

AddUp::AddUp(const float* table, int64_t table_rows, int64_t dim, int64_t rows)
    : table_(table), table_rows_(table_rows), dim_(dim), rows_(rows) {}

void AddUp::Add(const Lists& lists, Span<const int32_t> index, Span<const float> weights) {
  lists.Checked();
  Require(weights.empty() || weights.size() == index.size(), "the weights do not fit the ids");
  for (int64_t feature = 0; feature < lists.features; ++feature) {
    const int32_t *offsets = lists.of(feature), terms = offsets[rows_] - offsets[0];
    if (terms == 0) continue;
    const auto [first, last] = Bounds(index.subspan(offsets[0], terms));
    Require(first >= 0 && last < table_rows_, "the index points outside the ", table_rows_,
            " rows");
    reaches_.push_back({first, last, {int(features_.size())}});
    if (weights.empty() && lists.IsSingle(feature)) {
      features_.push_back({nullptr, &index[offsets[0]], nullptr});
    } else {
      features_.push_back({offsets, index.data(), weights.empty() ? nullptr : weights.data()});
    }
  }
}

// Calls visit(row, row of the table, weight).
template <class Visit>
inline void AddUp::ForEachTerm(const Feature& feature, int64_t begin, int64_t end,
                               const Visit& visit) {
  const Feature own = feature;
  for (int64_t row = begin; row < end && !own.offsets; ++row) visit(row, own.index[row], 1.f);
  for (int64_t row = begin; row < end && own.offsets; ++row) {
    for (int32_t i = own.offsets[row], last = own.offsets[row + 1]; i < last; ++i) {
      visit(row, own.index[i], own.weights ? own.weights[i] : 1.f);
    }
  }
}

void AddUp::Forward(float* sums, float* squares, const ParallelFor& parallel) const {
  using simd::At;
  const int64_t step = kRowsPerTask * (dim_ < simd::kLanes ? 8 : 1);
  parallel(CeilDiv(rows_, step), [&](int64_t task) {
    const int64_t begin = task * step, end = std::min(begin + step, rows_);
    std::fill(sums + begin * dim_, sums + end * dim_, 0.f);
    if (squares) std::fill(squares + begin * dim_, squares + end * dim_, 0.f);
    WithVectors(dim_, [&](auto each) {
      for (const Feature& feature : features_) {
        ForEachTerm(feature, begin, end,
                    [=, dim = dim_, table = table_](int64_t row, int64_t at, float weight) {
                      each([&](int64_t i, auto n) {
                        const auto term = weight * At<n>(table + at * dim + i);
                        At<n>(sums + row * dim + i) += term;
                        if (squares) At<n>(squares + row * dim + i) += term * term;
                      });
                    });
      }
    });
  });
}

void AddUp::Backward(const float* of_sums, const float* of_squares, float* of_table,
                     const ParallelFor& parallel) const {
  using simd::At;
  const std::vector<Reach> groups = Disjoint(reaches_);
  if (groups.empty()) std::fill_n(of_table, table_rows_ * dim_, 0.f);
  parallel(groups.size(), [&](size_t task) {
    const auto [begin, end] = RowsAround(groups, task, table_rows_);
    std::fill(of_table + begin * dim_, of_table + end * dim_, 0.f);
    WithVectors(dim_, [&](auto each) {
      for (int number : groups[task].features) {
        ForEachTerm(features_[number], 0, rows_,
                    [=, dim = dim_, table = table_](int64_t row, int64_t at, float weight) {
                      each([&](int64_t i, auto n) {
                        auto gradient = At<n>(of_sums + row * dim + i);
                        if (of_squares) {
                          gradient += 2 * weight * At<n>(table + at * dim + i) *
                                      At<n>(of_squares + row * dim + i);
                        }
                        At<n>(of_table + at * dim + i) += weight * gradient;
                      });
                    });
      }
    });
  });
}

}  // namespace zoo
