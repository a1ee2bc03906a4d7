#include "zoo/ops/core/skipgram.h"

#include <algorithm>
#include <cmath>

#include "zoo/ops/core/corpus.h"
#include "zoo/ops/core/pages.h"
#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

using simd::At;
using simd::Floats;
using simd::Integers;
using simd::kLanes;

constexpr int kOutputs = 6;  // With their gradients, they fill the registers.
constexpr int kInputs = 12;  // More in one step could overshoot.
constexpr int64_t kWindowsPerTask = 4096;

// input | output | bias, log of the expected count. Each starts on a whole vector.
struct BlockRows {
  BlockRows(int64_t rows, int dim)
      : width(CeilDiv(dim, kLanes) * kLanes),
        stride(2 * width + kLanes),
        memory(rows * stride * sizeof(float)) {}

  float* Input(int64_t row) const { return memory.as<float>() + row * stride; }
  float* Output(int64_t row) const { return Input(row) + width; }

  const int64_t width, stride;
  Pages memory;
};

// The sum of many logs, as the log of a product whose exponent is kept apart.
class LogSum {
 public:
  void Add(const Floats& factors) {
    const Integers bits = Integers(mantissas_ * factors);
    exponents_ += (bits >> 23) - 127;
    mantissas_ = Floats((bits & 0x7fffff) | 127 << 23);
    if (++added_ % 65536 == 0) total_ = Total(), exponents_ = Integers{}, mantissas_ = Floats{} + 1;
  }

  double Total() const {
    double total = total_;
    for (int i = 0; i < kLanes; ++i) total += std::log(mantissas_[i]) + exponents_[i] * M_LN2;
    return total;
  }

 private:
  Floats mantissas_ = Floats{} + 1;
  Integers exponents_ = {};
  int64_t added_ = 0;
  double total_ = 0;
};

// One thread's windows.
class Learner {
 public:
  Learner(const SkipGramBlock& block, const BlockRows& rows)
      : block_(block), rows_(rows), width_(rows.width), unused_(rows.stride) {}

  SkipGramResult Run(int64_t begin, int64_t end) {
    const auto tokens = block_.tokens;
    const float slope = (block_.last_rate - block_.first_rate) / tokens.size();
    for (int64_t centre = begin; centre < end; ++centre) {
      if (tokens[centre] == kBreak) continue;
      rate_ = block_.first_rate + slope * centre;
      int64_t first = centre, last = centre;
      const int64_t reach = block_.reaches[centre];
      while (first > std::max<int64_t>(centre - reach, 0) && tokens[first - 1] != kBreak) --first;
      while (last < std::min(centre + reach, tokens.size() - 1) && tokens[last + 1] != kBreak)
        ++last;
      LookAhead(centre);
      count_ = 0;
      for (int64_t at = first; at <= last; ++at) {
        if (at != centre) inputs_[count_++] = rows_.Input(tokens[at]);
        if (count_ == kInputs || (at == last && count_)) Learn(centre), count_ = 0;
      }
    }
    return {-likelihood_.Total(), pairs_};
  }

 private:
  // Chooses the rows that Update will prefetch: a window's outputs, and an input before its turn.
  void LookAhead(int64_t centre) {
    const int64_t last = block_.tokens.size() - 1, next = std::min(centre + 1, last);
    ahead_[kOutputs] = rows_.Input(std::max(block_.tokens[std::min(centre + 6, last)], 0));
    const bool is_window = block_.tokens[next] != kBreak;
    for (int j = 0; j < kOutputs; ++j) ahead_[j] = is_window ? Output(next, j) : unused_.data();
  }

  // Number 0 is the centre's own.
  float* Output(int64_t centre, int number) {
    if (number > block_.negatives) return unused_.data();
    return rows_.Output(number ? block_.noise[block_.noise_at[centre] + number - 1]
                               : block_.tokens[centre]);
  }

  void Learn(int64_t centre) {
    constexpr Floats kLane = {0, 1, 2, 3, 4, 5, 6, 7};
    const bool has_bias = !block_.log_expected.empty();
    pairs_ += count_;
    for (int done = 0; done <= block_.negatives; done += kOutputs) {
      Floats offsets = {};
      for (int j = 0; j < kOutputs; ++j) outputs_[j] = Output(centre, done + j);
      if (has_bias) {
        const auto of = [&](int j) { return outputs_[j][width_] - outputs_[j][width_ + 1]; };
        offsets = Floats{of(0), of(1), of(2), of(3), of(4), of(5)};
      }
      int i = 0;
      for (; i + 2 <= count_; i += 2) Score<2>(i);
      if (i < count_) Score<1>(i);

      const Floats ones = Floats{} + 1, signs = kLane + float(done) == 0 ? ones : -ones;
      const auto is_used = kLane < float(std::min(kOutputs, block_.negatives + 1 - done));
      Floats total = {};
      for (i = 0; i < count_; ++i) {
        const Floats right = is_used ? simd::Sigmoid(signs * (At(steps_[i]) + offsets)) : ones;
        likelihood_.Add(right);
        total += At(steps_[i]) = rate_ * signs * (1 - right);
      }
      for (int j = 0; has_bias && j < kOutputs; ++j) outputs_[j][width_] += total[j];
      Update();
    }
  }

  template <int kCount>
  void Score(int first) {
    Floats sums[kCount][kOutputs] = {};
    for (int64_t at = 0; at < width_; at += kLanes) {
#pragma GCC unroll 6
      for (int j = 0; j < kOutputs; ++j) {
        const Floats output = At(outputs_[j] + at);
#pragma GCC unroll 2
        for (int i = 0; i < kCount; ++i) sums[i][j] += At(inputs_[first + i] + at) * output;
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < kCount; ++i) At(steps_[first + i]) = simd::Totals(sums[i]);
  }

  // Eight columns at a time, so that the outputs are read and written once for all the inputs.
  void Update() {
    const int count = count_;
    for (int64_t at = 0, width = width_; at < width; at += kLanes) {
      Floats outputs[kOutputs], changes[kOutputs] = {};
#pragma GCC unroll 6
      for (int j = 0; j < kOutputs; ++j) outputs[j] = At(outputs_[j] + at);
#pragma GCC unroll 7
      for (const float* row : ahead_) __builtin_prefetch(row + at + kLanes / 2, 1);
      for (int i = 0; i < count; ++i) {
        float* input = inputs_[i] + at;
        const Floats before = At(input);
        Floats after = before;
#pragma GCC unroll 6
        for (int j = 0; j < kOutputs; ++j) {
          after += steps_[i][j] * outputs[j];
          changes[j] += steps_[i][j] * before;
        }
        At(input) = after;
      }
#pragma GCC unroll 6
      for (int j = 0; j < kOutputs; ++j) At(outputs_[j] + at) += changes[j];
    }
  }

  const SkipGramBlock block_;
  const BlockRows& rows_;
  const int64_t width_;
  std::vector<float> unused_;  // Stands in for the outputs past the last negative.
  float *inputs_[kInputs], *outputs_[kOutputs];
  const float* ahead_[kOutputs + 1];
  alignas(32) float steps_[kInputs][kLanes];  // The scores, and then the rate times their slopes.
  int count_ = 0;
  float rate_ = 0;
  LogSum likelihood_;
  int64_t pairs_ = 0;
};

void Check(const SkipGramBlock& block, const std::vector<RowPart>& parts) {
  Require(parts.size() == 3 && parts[0].width == parts[1].width && parts[2].width == 1,
          "a row must be two vectors and a bias");
  const int64_t rows = block.uses.keys.size(), size = block.tokens.size();
  Require(block.reaches.size() == size && block.noise_at.size() == size && block.negatives > 0 &&
              (block.log_expected.empty() || block.log_expected.size() == rows),
          "the block's arrays do not fit together");
  for (int32_t token : block.noise) Require(token >= 0 && token < rows, "no token ", token);
  for (int64_t i = 0; i < size; ++i) {
    const int64_t token = block.tokens[i], at = block.noise_at[i];
    Require(token == kBreak || (token >= 0 && token < rows && at >= 0 &&
                                at + block.negatives <= block.noise.size()),
            "window ", i, " points outside the block");
  }
}

}  // namespace

SkipGramResult LearnSkipGram(const SkipGramBlock& block, Table& table,
                             const ParallelFor& parallel) {
  Check(block, table.layout().parts());
  const Span<const int64_t> keys = block.uses.keys;
  if (keys.empty()) return {};
  const BlockRows rows(keys.size(), table.layout().parts()[0].width);
  const std::vector<float*> parts = {rows.Input(0), rows.Output(0), rows.Output(0) + rows.width};
  table.Pull(keys, true, parts, parallel, rows.stride);
  for (int64_t i = 0; i < block.log_expected.size(); ++i) {
    rows.Output(i)[rows.width + 1] = block.log_expected[i];
  }

  std::vector<SkipGramResult> results(CeilDiv(block.tokens.size(), kWindowsPerTask));
  parallel(results.size(), [&](int64_t task) {
    const int64_t begin = task * kWindowsPerTask;
    const int64_t end = std::min(begin + kWindowsPerTask, block.tokens.size());
    Vectorized([&] { results[task] = Learner(block, rows).Run(begin, end); });
  });

  SkipGramResult total;
  for (const SkipGramResult& result : results)
    total.loss += result.loss, total.pairs += result.pairs;
  total.moved = table.PushWeights(block.uses, parts, parallel, rows.stride);
  if (!std::isfinite(total.moved)) total.loss = NAN;  // LogSum cannot hold one.
  return total;
}

}  // namespace zoo
