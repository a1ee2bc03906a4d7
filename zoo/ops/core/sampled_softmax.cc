#include "zoo/ops/core/sampled_softmax.h"

#include <cmath>
#include <numeric>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

using simd::At, simd::Buffer, simd::Product;

// A tile of events meets a block of items at a time, so that both stay in the first cache.
constexpr int64_t kEvents = 48, kItems = 64;
constexpr int64_t kMostShares = 8;  // Each sums the items' gradient by itself.
constexpr float kNever = -1e30f;

// The inputs, padded to whole vectors and blocks.
struct Padded {
  explicit Padded(const SampledSoftmax& in)
      : width(simd::Padded(in.dim)),
        blocks(CeilDiv(in.log_q.size(), kItems)),
        queries(simd::PaddedRows(in.queries.data(), in.dim, in.events.size())),
        items(simd::PaddedRows(in.items.data(), in.dim, in.log_q.size())),
        across(blocks * kItems * width, 0.f),
        bias(blocks * kItems, kNever) {
    items.resize(across.size(), 0.f);
    for (int64_t item = 0; item < in.log_q.size(); ++item) {
      bias[item] = -in.log_q[item];
      float* column = &across[item / kItems * kItems * width + item % kItems];
      for (int64_t j = 0; j < width; ++j) column[j * kItems] = items[item * width + j];
    }
  }

  const int64_t width, blocks;
  Buffer queries, items, across, bias;
};

class SoftmaxTile {
 public:
  SoftmaxTile(const SampledSoftmax& in, const Padded& padded)
      : in_(in), p_(padded), logits_(p_.blocks * kEvents * kItems), own_(kEvents * p_.width) {}

  // For the events from `first` on. It adds to `of_items`.
  template <int kWide>
  double Run(int64_t first, float* of_queries, float* of_items) {
    const int64_t rows = std::min(kEvents, in_.events.size() - first), width = p_.width;
    const float* queries = &p_.queries[first * width];
    for (int64_t block = 0, at = 0; block < p_.blocks; ++block, at += kItems) {
      Product{{queries, width, 1}, &p_.across[at * width], Block(block), rows, width, kItems,
              &p_.bias[at]}
          .Run<kWide>();
    }
    double loss = 0;
    for (int64_t row = 0; row < rows; ++row) {
      UncorrectOwn(row, first + row);
      loss += ToGradient<kWide>(row, in_.events[first + row]);
    }
    std::fill(own_.begin(), own_.end(), 0.f);
    for (int64_t block = 0, at = 0; block < p_.blocks; ++block, at += kItems * width) {
      float *own = own_.data(), *theirs = of_items + at;
      Product{{Block(block), kItems, 1}, &p_.items[at], own, rows, kItems, width, own, width}
          .Run<kWide>();
      Product{{Block(block), 1, kItems}, queries, theirs, kItems, rows, width, theirs, width}
          .Run<kWide>();
    }
    for (int64_t row = 0; row < rows; ++row) {
      CopyFloats(&own_[row * width], in_.dim, of_queries + (first + row) * in_.dim);
    }
    return loss;
  }

 private:
  float* Block(int64_t block) { return &logits_[block * kEvents * kItems]; }
  float& Logit(int64_t row, int64_t item) {
    return Block(item / kItems)[row * kItems + item % kItems];
  }

  void UncorrectOwn(int64_t row, int64_t event) {
    const int32_t* end =
        std::upper_bound(in_.windows.offsets.begin(), in_.windows.offsets.end(), int32_t(event));
    const float* query = &p_.queries[event * p_.width];
    for (int64_t other = end[0] - 1; other >= end[-1]; --other) {
      const int64_t item = in_.events[other];
      const bool is_barred = in_.bars_seen && other < event && item != in_.events[event];
      Logit(row, item) =
          is_barred ? kNever : simd::Dot(query, &p_.items[item * p_.width], p_.width);
    }
  }

  // Turns a row of logits into their gradient, and returns the loss.
  template <int kWide>
  float ToGradient(int64_t row, int64_t target) {
    using Floats = typename simd::Of<kWide>::Floats;
    const auto each = [&](auto visit) {
      for (int64_t block = 0; block < p_.blocks; ++block) {
        for (int64_t i = 0; i < kItems; i += kWide) visit(Block(block) + row * kItems + i);
      }
    };
    const float own = Logit(row, target);
    Floats highs = Floats{} + own, sums = {};
    each([&](float* at) { highs = At<kWide>(at) > highs ? At<kWide>(at) : highs; });
    float highest = own, total = 0;
    for (int i = 0; i < kWide; ++i) highest = std::max(highest, highs[i]);
    each([&](float* at) {
      const Floats shifted = At<kWide>(at) - highest;  // Denormal products would be slow.
      sums += At<kWide>(at) = shifted < -40 ? Floats{} : simd::Exp<kWide>(shifted);
    });
    for (int i = 0; i < kWide; ++i) total += sums[i];
    each([&](float* at) { At<kWide>(at) *= 1 / total; });
    Logit(row, target) -= 1;
    return std::log(total) + highest - own;
  }

  const SampledSoftmax& in_;
  const Padded& p_;
  Buffer logits_, own_;
};

}  // namespace

double SampledSoftmax::Run(float* of_queries, float* of_items, const ParallelFor& parallel) const {
  Require(dim > 0 && queries.size() == events.size() * dim && items.size() == log_q.size() * dim,
          "each event needs a query, and each item a vector and a log Q");
  windows.Checked();
  for (const int32_t item : events) Require(item >= 0 && item < log_q.size(), "no item ", item);
  const Padded padded(*this);
  const int64_t tiles = CeilDiv(events.size(), kEvents);
  const int64_t shares = std::clamp<int64_t>(tiles / 8 * 2, 2, kMostShares);
  std::vector<Buffer> sums(shares);
  std::vector<double> losses(shares);
  parallel(shares, [&](int64_t share) {
    SoftmaxTile tile(*this, padded);
    sums[share].assign(padded.items.size(), 0.f);
    simd::Widest([&](auto lanes) {
      for (int64_t i = tiles * share / shares; i < tiles * (share + 1) / shares; ++i) {
        losses[share] += tile.Run<lanes>(i * kEvents, of_queries, sums[share].data());
      }
    });
  });
  std::fill_n(of_items, items.size(), 0.f);
  for (int64_t item = 0; item < log_q.size(); ++item) {
    for (const Buffer& sum : sums) AddFloats(&sum[item * padded.width], dim, of_items + item * dim);
  }
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

}  // namespace zoo
