#include "zoo/ops/core/online.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>

#include "zoo/ops/core/open_rows.h"

namespace zoo {
namespace {

constexpr int kLanes = 8;
constexpr size_t kMostAhead = 8192;  // Stretches; it bounds the prefetcher's memory.

// One step of the optimizer. It gathers the weights into dense arrays, so as to run on eight at a
// time. A key that occurs twice gets one step, with the sum of its gradients.
template <int kSlots>
class Update {
 public:
  void Begin(int64_t terms) {
    if (terms + kLanes > int64_t(states_.size())) {
      states_.resize(2 * terms + kLanes);
      columns_.resize(4 * states_.size());
      for (bits_ = 11; (int64_t{1} << bits_) < 4 * int64_t(states_.size());) ++bits_;
      seen_.assign(size_t{1} << bits_, 0);
    }
    if (first_ > UINT32_MAX - 2 * states_.size()) std::fill(seen_.begin(), seen_.end(), first_ = 0);
    first_ += keys_ + 1, keys_ = 0;
  }

  // Returns the place of the last term.
  uint32_t Add(float* const* states, const float* values, int64_t terms, float slope) {
    float *weights = Column(0), *first = Column(1), *second = Column(2), *gradient = Column(3);
    uint32_t *seen = seen_.data(), keys = keys_, place = 0;
    float** known = states_.data();
    const uint32_t start = first_, mask = seen_.size() - 1, shift = 64 - bits_;
    for (int64_t i = 0; i < terms; ++i) {
      float* state = states[i];
      uint32_t at = reinterpret_cast<uintptr_t>(state) * 0x9e3779b97f4a7c15 >> shift;
      while (seen[at] >= start && known[seen[at] - start] != state) at = (at + 1) & mask;
      if (seen[at] >= start) {
        gradient[place = seen[at] - start] += slope * values[i];
        continue;
      }
      seen[at] = start + (place = keys++);
      known[place] = state, weights[place] = state[0], gradient[place] = slope * values[i];
      if (kSlots > 0) first[place] = state[1];
      if (kSlots > 1) second[place] = state[2];
    }
    keys_ = keys;
    return place;
  }

  // Returns how far the weights moved. `exempt` is the place of one without a penalty, or -1.
  float Apply(const RowOptimizer& optimizer, float rate, int64_t exempt) {
    float *weights = Column(0), *first = Column(1), *second = Column(2), *gradient = Column(3);
    // The lanes past the last key would otherwise drift into slow, denormal numbers.
    for (float* column : {weights, first, second, gradient}) std::fill_n(column + keys_, kLanes, 0);
    optimizer.Apply(weights, first, second, gradient, CeilDiv(keys_, kLanes) * kLanes, rate);
    if (exempt >= 0 && (optimizer.l1 != 0 || optimizer.l2 != 0)) {
      RowOptimizer unpenalised = optimizer;
      unpenalised.l1 = unpenalised.l2 = 0;
      for (int word = 0; word <= kSlots; ++word) Column(word)[exempt] = states_[exempt][word];
      unpenalised.Apply(weights + exempt, first + exempt, second + exempt, gradient + exempt, 1,
                        rate);
    }
    float moved = 0;
    float* const* known = states_.data();
    for (uint32_t place = 0, keys = keys_; place < keys; ++place) {
      float* state = known[place];
      moved += std::abs(weights[place] - state[0]);
      state[0] = weights[place];
      if (kSlots > 0) state[1] = first[place];
      if (kSlots > 1) state[2] = second[place];
    }
    return moved;
  }

 private:
  float* Column(int number) { return columns_.data() + number * states_.size(); }

  std::vector<float*> states_;  // By place.
  std::vector<float> columns_;
  // A hash table of `first_` + place. Lower entries are earlier updates', so it needs no clearing.
  std::vector<uint32_t> seen_;
  uint32_t first_ = 0, keys_ = 0;
  int bits_ = 0;
};

// Some whole groups.
struct alignas(64) Stretch {
  Stretch(int64_t begin, int64_t end) : begin(begin), end(end) {}

  void Collect(const LinearSamples& samples, Terms& terms) const {
    terms.Clear();
    for (int64_t sample = begin; sample < end; ++sample) {
      for (const LinearPart& part : samples.parts) part.AppendRow(part.RowOf(sample), terms);
    }
  }

  const int64_t begin, end;
  std::vector<float*> prefetched;
  std::atomic<bool> is_prefetched{false};
};

// Cuts the samples into stretches of about `wanted` terms. `starts` gets each sample's first term.
std::deque<Stretch> Cut(const LinearSamples& samples, Span<const int64_t> groups,
                        const GroupLoss& loss, int64_t wanted, std::vector<int64_t>& starts) {
  starts.assign(samples.size() + 1, 0);
  for (int64_t sample = 0; sample < samples.size(); ++sample) {
    starts[sample + 1] = starts[sample];
    for (const LinearPart& part : samples.parts)
      starts[sample + 1] += part.TermsOf(part.RowOf(sample));
  }
  std::deque<Stretch> stretches;
  for (int64_t begin = 0, end = 0; begin < samples.size(); begin = end) {
    while (end < samples.size() && starts[end] - starts[begin] < wanted)
      end = loss.End(groups, end);
    Require(starts[end] - starts[begin] < 1 << 28, "a group holds too many ids");
    stretches.emplace_back(begin, end);
  }
  return stretches;
}

template <int kSlots>
OnlineResult Learn(const LinearSamples& samples, Span<const int64_t> groups, GroupLoss& loss,
                   const OnlineRule& rule, Table& table, float* scores,
                   const ParallelFor& parallel) {
  const RowOptimizer optimizer = table.layout().parts()[0].optimizer;
  const auto rows = OpenRows::Of(table, samples.stored_terms(), rule.step, parallel);
  std::vector<int64_t> starts;
  std::deque<Stretch> stretches = Cut(samples, groups, loss, rows->stretch(), starts);
  OnlineResult result;
  Update<kSlots> update;
  std::vector<float> slopes(samples.size());

  // `states` and `values` start at the group's first term.
  const auto learn_group = [&](int64_t begin, int64_t end, float* const* states,
                               const float* values) {
    const auto first = [&](int64_t sample) { return starts[sample] - starts[begin]; };
    for (int64_t sample = begin; sample < end; ++sample) {
      float score = 0;
      for (int64_t i = first(sample); i < first(sample + 1); ++i) score += *states[i] * values[i];
      scores[sample] = score;
    }
    result.loss += loss({scores + begin, end - begin}, &samples.labels[begin],
                        &samples.weights[begin], &slopes[begin]);
    // Momentum and L2 would move the weights even for a sample of weight 0.
    if (std::all_of(&slopes[begin], slopes.data() + end, [](float x) { return x == 0; })) return;
    update.Begin(first(end));
    int64_t last = -1;
    for (int64_t sample = begin; sample < end; ++sample) {
      const int64_t at = first(sample);
      last = update.Add(states + at, values + at, first(sample + 1) - at, slopes[sample]);
    }
    const float rate = optimizer.RateAt(rule.learning_rate, rule.updates_done + ++result.updates);
    result.moved += update.Apply(optimizer, rate, rule.intercept && first(end) ? last : -1);
  };

  alignas(64) std::atomic<size_t> reached{0};
  const auto learn = [&] {
    Terms terms;
    for (Stretch& stretch : stretches) {
      ++reached;
      stretch.Collect(samples, terms);
      std::vector<float*> states;
      if (stretch.is_prefetched) states.swap(stretch.prefetched);
      rows->Open(terms, states);
      for (int64_t begin = stretch.begin, end; begin < stretch.end; begin = end) {
        const int64_t at = starts[begin] - starts[stretch.begin];
        learn_group(begin, end = loss.End(groups, begin), states.data() + at,
                    terms.values.data() + at);
      }
    }
  };
  const auto prefetch = [&] {
    Terms terms;
    for (size_t at = 0; (at = std::max(at, reached.load()) + 1) < stretches.size();) {
      stretches[at].Collect(samples, terms);
      if (at > reached + kMostAhead || !rows->Prefetch(terms, stretches[at].prefetched)) return;
      stretches[at].is_prefetched = true;
    }
  };
  parallel(2, [&](int64_t task) { task == 0 ? Vectorized(learn) : Vectorized(prefetch); });
  return result;
}

}  // namespace

OnlineResult LearnOnline(const LinearSamples& samples, Span<const int64_t> groups, GroupLoss loss,
                         const OnlineRule& rule, Table& table, float* scores,
                         const ParallelFor& parallel) {
  const std::vector<RowPart>& parts = table.layout().parts();
  Require(parts.size() == 1 && parts[0].width == 1 && parts[0].init_scale == 0,
          "a linear model's row is one weight, which starts at 0");
  Require(groups.size() == samples.size(), "each sample needs a group");
  constexpr std::array kBySlots = {Learn<0>, Learn<1>, Learn<2>};
  return kBySlots[parts[0].optimizer.slots()](samples, groups, loss, rule, table, scores, parallel);
}

}  // namespace zoo
