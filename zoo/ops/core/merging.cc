#include "zoo/ops/core/merging.h"

#include <algorithm>
#include <cmath>

namespace zoo {
namespace {

// One over the length of the step that a gradient of 1 would take.
float Stiffness(const RowPart& part, const float* weights, float rate) {
  const RowOptimizer& rule = part.optimizer;
  if (rule.rule == RowOptimizer::kSgd) return 1 / rate;
  if (rule.rule == RowOptimizer::kAdam) return std::sqrt(weights[2 * part.width]) / rate;
  return std::sqrt(weights[part.width] + rule.initial_accumulator) / rate + rule.l2;
}

void MergePart(const RowPart& part, const float* change, float share, float rate, float* weights) {
  const RowOptimizer& rule = part.optimizer;
  const int width = part.width;
  float *first = weights + width, *second = first + width;
  if (rule.rule == RowOptimizer::kFtrl) {
    for (int i = 0; i < width; ++i) {
      rule.StepFtrl(weights[i], first[i], second[i], share * change[2 * width + i],
                    change[width + i], rate);
    }
    return;
  }
  for (int i = 0; i < width; ++i) weights[i] += share * change[i];
  for (int i = 0; rule.rule == RowOptimizer::kAdagrad && i < width; ++i) {
    first[i] += change[width + i];
  }
  for (int i = 0; rule.rule == RowOptimizer::kAdam && i < width; ++i) {
    first[i] += share * change[width + i];
    second[i] = std::max(second[i] + share * change[2 * width + i], second[i] / 2);
  }
}

}  // namespace

void MergeChanges(const Changes& changes, Table& table, const ParallelFor& parallel) {
  const RowLayout& layout = table.layout();
  for (const RowPart& part : layout.parts()) {
    Require(part.optimizer.rule != RowOptimizer::kMomentum &&
                part.optimizer.rule != RowOptimizer::kRmsProp,
            "blocks cannot be merged under this optimizer");
  }
  table.Update(changes, parallel, [&](float* row, int64_t at) {
    if (changes.rate == 0) return;
    const uint32_t count = HeaderOf(row).count, seen = changes.counts_seen[at];
    const float own = std::max(changes.counts[at], 1);
    const float others =
        count == UINT32_MAX ? own * changes.overlaps : count - std::min(seen, count);
    const float memory = Stiffness(layout.parts()[0], row + kHeaderWords, changes.rate) /
                         std::max(changes.curvature, 1e-20f);
    const float share = 1 - others / (memory + own + others);
    for (size_t part = 0; part < layout.parts().size(); ++part) {
      const int start = layout.start(part);
      RowPart own_part = layout.parts()[part];
      if (changes.vocabularies[at] == changes.unpenalised)
        own_part.optimizer.l1 = own_part.optimizer.l2 = 0;
      MergePart(own_part, changes.state + at * layout.state_words() + start - kHeaderWords, share,
                changes.rate, row + start);
    }
  });
}

void AddDecayedCounts(const Uses& uses, const float* counts, const float* half_lives, float now,
                      Table& table, const ParallelFor& parallel) {
  Require(table.layout().state_words() == 3, "a row must be two counts and a time");
  table.Update(uses, parallel, [&](float* row, int64_t at) {
    float* state = row + kHeaderWords;
    const float kept = std::exp2(std::min(state[2] - now, 0.f) / half_lives[at]);
    for (int i = 0; i < 2; ++i) state[i] = state[i] * kept + counts[2 * at + i];
    state[2] = std::max(state[2], now);
  });
}

}  // namespace zoo
