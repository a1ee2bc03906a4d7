#include "zoo/ops/core/self_attention.h"

#include <algorithm>
#include <cmath>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

using simd::At, simd::Buffer, simd::kLanes, simd::Padded, simd::Product;

// A tile of queries at a time, so that memory grows with a list's length and not with its square.
constexpr int64_t kQueriesPerTile = 48;
constexpr int64_t kProductsPerTask = 1 << 18;

}  // namespace

// One head of one list, copied into padded buffers that stay in the cache.
class SelfAttention::Head {
 public:
  explicit Head(const SelfAttention& all)
      : all_(all),
        size_(all.size_),
        padded_(Padded(size_)),
        width_(all.heads_ * size_),
        scale_(1 / std::sqrt(float(size_))) {}

  void MoveTo(int64_t list, int64_t head) {
    first_ = all_.offsets_[list], length_ = all_.offsets_[list + 1] - first_;
    columns_ = Padded(length_), column_ = head * size_;
    const float* own = all_.projected_ + first_ * 3 * width_ + column_;
    ReadRows(own, 3 * width_, queries_);
    ReadRows(own + width_, 3 * width_, keys_);
    ReadRows(own + 2 * width_, 3 * width_, values_);
    Transpose(keys_, keys_across_);
    weights_.resize(kQueriesPerTile * columns_);
    results_.resize(length_ * padded_);
  }

  template <int kWide>
  void Forward(float* outputs) {
    for (int64_t row = 0; row < length_; row += kQueriesPerTile) {
      const int64_t rows = Weigh<kWide>(row);
      TileTimes(weights_, rows, values_, &results_[row * padded_]).Run<kWide>();
    }
    WriteRows(results_, outputs + first_ * width_ + column_, width_);
  }

  template <int kWide>
  void Backward(const float* of_outputs, float* of_projected) {
    ReadRows(of_outputs + first_ * width_ + column_, width_, upstream_);
    Transpose(values_, values_across_);
    of_keys_.assign(keys_.size(), 0.f), of_values_.assign(keys_.size(), 0.f);
    flow_.resize(weights_.size());
    for (int64_t row = 0; row < length_; row += kQueriesPerTile) {
      const int64_t rows = Weigh<kWide>(row), at = row * padded_;
      AddTransposedTimes(weights_, rows, &upstream_[at], of_values_).Run<kWide>();
      Dots(&upstream_[at], rows, values_across_, flow_).Run<kWide>();
      for (int64_t i = 0; i < rows * columns_; i += columns_) {  // Back through the softmax.
        const float expected = simd::Dot(&weights_[i], &flow_[i], columns_);
        for (int64_t j = i; j < i + columns_; j += kLanes) {
          At(&flow_[j]) = scale_ * At(&weights_[j]) * (At(&flow_[j]) - expected);
        }
      }
      TileTimes(flow_, rows, keys_, &results_[at]).Run<kWide>();
      AddTransposedTimes(flow_, rows, &queries_[at], of_keys_).Run<kWide>();
    }
    float* own = of_projected + first_ * 3 * width_ + column_;
    WriteRows(results_, own, 3 * width_);
    WriteRows(of_keys_, own + width_, 3 * width_);
    WriteRows(of_values_, own + 2 * width_, 3 * width_);
  }

 private:
  // Fills `weights_` for the tile of queries from `row` on, and returns how many it has.
  template <int kWide>
  int64_t Weigh(int64_t row) {
    const int64_t rows = std::min(kQueriesPerTile, length_ - row);
    Dots(&queries_[row * padded_], rows, keys_across_, weights_).Run<kWide>();
    for (int64_t i = 0; i < rows; ++i) {
      Softmax(&weights_[i * columns_], all_.causal_ ? row + i + 1 : length_);
    }
    return rows;
  }

  void Softmax(float* scores, int64_t seen) const {
    const float largest = *std::max_element(scores, scores + seen);
    simd::Floats sums = {};
    const simd::Integers lane = {0, 1, 2, 3, 4, 5, 6, 7};
    for (int32_t j = 0; j < columns_; j += kLanes) {
      const simd::Floats powers = simd::Exp(scale_ * (At(scores + j) - largest));
      sums += At(scores + j) = lane + j < int32_t(seen) ? powers : simd::Floats{};
    }
    float total = 0;
    for (int j = 0; j < kLanes; ++j) total += sums[j];
    for (int64_t j = 0; j < columns_; j += kLanes) At(scores + j) *= 1 / total;
  }

  // A tile is [rows, columns_]: a number for each of some queries and each item.
  Product Dots(const float* vectors, int64_t rows, const Buffer& across, Buffer& tile) const {
    return {{vectors, padded_, 1}, across.data(), tile.data(), rows, padded_, columns_};
  }

  Product TileTimes(const Buffer& tile, int64_t rows, const Buffer& items, float* to) const {
    return {{tile.data(), columns_, 1}, items.data(), to, rows, length_, padded_};
  }

  Product AddTransposedTimes(const Buffer& tile, int64_t rows, const float* vectors,
                             Buffer& sum) const {
    float* to = sum.data();
    return {{tile.data(), 1, columns_}, vectors, to, length_, rows, padded_, to, padded_};
  }

  void ReadRows(const float* from, int64_t step, Buffer& to) const {
    to.resize(length_ * padded_);
    for (int64_t i = 0; i < length_; ++i)
      simd::CopyPadded(from + i * step, size_, &to[i * padded_]);
  }

  void WriteRows(const Buffer& from, float* to, int64_t step) const {
    for (int64_t i = 0; i < length_; ++i) CopyFloats(&from[i * padded_], size_, to + i * step);
  }

  void Transpose(const Buffer& from, Buffer& to) const {
    to.assign(padded_ * columns_, 0.f);
    for (int64_t i = 0; i < length_; ++i) {
      for (int64_t j = 0; j < size_; ++j) to[j * columns_ + i] = from[i * padded_ + j];
    }
  }

  const SelfAttention& all_;
  const int64_t size_, padded_, width_;
  const float scale_;
  int64_t first_ = 0, length_ = 0, columns_ = 0, column_ = 0;
  Buffer queries_, keys_, values_, keys_across_, values_across_, weights_, results_;
  Buffer upstream_, flow_, of_keys_, of_values_;
};

SelfAttention::SelfAttention(Span<const float> projected, const Lists& lists, int64_t heads,
                             int64_t size, bool causal)
    : projected_(projected.data()),
      offsets_(lists.Checked().offsets.data()),
      heads_(heads),
      size_(size),
      causal_(causal) {
  Require(heads > 0 && size > 0 && projected.size() == lists.values * 3 * heads * size,
          "each item needs a query, a key and a value for each head");
  double products = 0;
  for (int64_t pair = 0; pair < lists.rows * heads; ++pair) {
    const int64_t length = offsets_[pair / heads + 1] - offsets_[pair / heads];
    products += double(length) * Padded(length) * Padded(size);
    if (products >= kProductsPerTask || pair + 1 == lists.rows * heads) {
      task_starts_.push_back(pair + 1), products = 0;
    }
  }
}

template <class Body>
void SelfAttention::ForEachHead(const ParallelFor& parallel, const Body& body) const {
  parallel(task_starts_.size() - 1, [&](int64_t task) {
    Head head(*this);
    simd::Widest([&](auto lanes) {
      for (int64_t pair = task_starts_[task]; pair < task_starts_[task + 1]; ++pair) {
        head.MoveTo(pair / heads_, pair % heads_);
        body(head, lanes);
      }
    });
  });
}

void SelfAttention::Forward(float* outputs, const ParallelFor& parallel) const {
  ForEachHead(parallel, [=](Head& head, auto lanes) { head.Forward<lanes>(outputs); });
}

void SelfAttention::Backward(const float* of_outputs, float* of_projected,
                             const ParallelFor& parallel) const {
  ForEachHead(parallel,
              [=](Head& head, auto lanes) { head.Backward<lanes>(of_outputs, of_projected); });
}

}  // namespace zoo
