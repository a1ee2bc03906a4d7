#include "zoo/ops/core/online.h"

#include <algorithm>
#include <memory>

namespace zoo {
namespace {

struct Cell {
  float state[3];  // The weight, and up to two slots.
  uint32_t turn;   // Counts on through the updates; it tells the key's place in the latest one.
};

// Each update gathers its distinct keys into dense arrays, where the optimizer runs on eight at a
// time. A key that occurs twice gets one step, with the sum of its gradients.
class Learner {
 public:
  Learner(const LinearSamples& samples, const OnlineRule& rule, Cell* cells)
      : samples_(samples), rule_(rule), cells_(cells) {}

  void Prefetch(int64_t sample) const {
    for (const SparseRows& part : samples_.parts) {
      part.ForEachTerm(sample, [&](int32_t at, float) { __builtin_prefetch(cells_ + at); });
    }
  }

  float Score(int64_t sample) const {
    float score = 0;
    for (const SparseRows& part : samples_.parts) {
      part.ForEachTerm(sample, [&](int32_t at, float x) { score += cells_[at].state[0] * x; });
    }
    return score;
  }

  void Update(int64_t begin, Span<const float> slopes, int64_t step) {
    MakeRoom(begin, begin + slopes.size());
    const int keys = Gather(begin, slopes);
    const float rate = rule_.optimizer.RateAt(rule_.learning_rate, step);
    float *weights = Column(0), *first = Column(1), *second = Column(2), *gradient = Column(3);
    const bool has_intercept = rule_.intercept >= 0 && cells_[rule_.intercept].turn >= turn_;
    Cell intercept = has_intercept ? cells_[rule_.intercept] : Cell{};

    rule_.optimizer.Apply(weights, first, second, gradient, CeilDiv(keys, kLanes) * kLanes, rate);
    for (int i = 0; i < keys; ++i) {
      float* state = cells_[positions_[i]].state;
      state[0] = weights[i], state[1] = first[i], state[2] = second[i];
    }
    if (has_intercept) {
      RowOptimizer unpenalised = rule_.optimizer;
      unpenalised.l1 = unpenalised.l2 = 0;
      unpenalised.Apply(intercept.state, gradient + (intercept.turn - turn_), 1, rate, 1);
      cells_[rule_.intercept] = intercept;
    }
    turn_ += keys;
  }

 private:
  static constexpr int kLanes = 8;

  float* Column(int number) { return columns_.data() + number * positions_.size(); }

  void MakeRoom(int64_t begin, int64_t end) {
    int64_t terms = kLanes;
    for (const SparseRows& part : samples_.parts) {
      for (int64_t sample = begin; sample < end; ++sample) {
        const int64_t row = part.row_of.empty() ? sample : part.row_of[sample];
        terms += part.offsets[row + 1] - part.offsets[row];
      }
    }
    Require(turn_ + terms <= UINT32_MAX, "a batch holds too many ids; use a smaller batch size");
    if (terms > int64_t(positions_.size())) positions_.resize(terms), columns_.resize(4 * terms);
  }

  // Returns the number of distinct keys.
  int Gather(int64_t begin, Span<const float> slopes) {
    float *weights = Column(0), *first = Column(1), *second = Column(2), *gradient = Column(3);
    int32_t* const positions = positions_.data();
    Cell* const cells = cells_;
    const uint32_t turn = turn_;
    int keys = 0;
    for (int64_t i = 0; i < slopes.size(); ++i) {
      const float slope = slopes[i];
      for (const SparseRows& part : samples_.parts) {
        part.ForEachTerm(begin + i, [&](int32_t at, float x) {
          Cell& cell = cells[at];
          if (cell.turn >= turn) {
            gradient[cell.turn - turn] += slope * x;
            return;
          }
          cell.turn = turn + keys;
          weights[keys] = cell.state[0], first[keys] = cell.state[1], second[keys] = cell.state[2];
          gradient[keys] = slope * x;
          positions[keys++] = at;
        });
      }
    }
    // The lanes past the last key would otherwise drift into slow, denormal numbers.
    for (float* column : {weights, first, second, gradient})
      std::fill_n(column + keys, kLanes, 0.f);
    return keys;
  }

  const LinearSamples& samples_;
  const OnlineRule rule_;
  Cell* const cells_;
  uint32_t turn_ = 1;
  std::vector<int32_t> positions_;
  std::vector<float> columns_;
};

}  // namespace

OnlineResult LearnOnline(const LinearSamples& samples, Span<const int64_t> groups, GroupLoss loss,
                         const OnlineRule& rule, Span<const float> before, float* after,
                         float* scores) {
  constexpr int64_t kLookAhead = 2;
  const int64_t words = 1 + rule.optimizer.slots(), keys = before.size() / words;
  Require(groups.size() == samples.size(), "each sample needs a group");
  Require(rule.intercept < keys, "the intercept is not among the keys");
  const std::unique_ptr<Cell[]> cells(new Cell[keys]);
  for (int64_t key = 0; key < keys; ++key) {
    const float* state = &before[key * words];
    cells[key] = {{state[0], words > 1 ? state[1] : 0, words > 2 ? state[2] : 0}, 0};
  }

  OnlineResult result;
  Learner learner(samples, rule, cells.get());
  std::vector<float> slopes(samples.size());
  Vectorized([&] {
    for (int64_t begin = 0, end; begin < samples.size(); begin = end) {
      end = loss.End(groups, begin);
      for (int64_t sample = begin; sample < end; ++sample) {
        if (sample + kLookAhead < samples.size()) learner.Prefetch(sample + kLookAhead);
        scores[sample] = learner.Score(sample);
      }
      result.loss += loss({scores + begin, end - begin}, &samples.labels[begin],
                          &samples.weights[begin], slopes.data());
      const Span<const float> own(slopes.data(), end - begin);
      // Momentum and L2 would move weights even for a sample of weight 0.
      if (std::all_of(own.begin(), own.end(), [](float slope) { return slope == 0; })) continue;
      learner.Update(begin, own, rule.updates_done + ++result.updates);
    }
  });

  float moved = 0;
  for (int64_t key = 0; key < keys; ++key) {
    const Cell& cell = cells[key];
    moved += std::abs(cell.state[0] - before[key * words]);
    after[key * words] = cell.state[0];
    if (words > 1) after[key * words + 1] = cell.state[1];
    if (words > 2) after[key * words + 2] = cell.state[2];
  }
  result.moved = moved;
  return result;
}

}  // namespace zoo
