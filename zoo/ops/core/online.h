// Trains a linear model sample by sample, or group by group, on a compact copy of its rows.
#pragma once

#include "zoo/ops/core/losses.h"
#include "zoo/ops/core/optimizer.h"
#include "zoo/ops/core/sparse_rows.h"

namespace zoo {

struct OnlineRule {
  RowOptimizer optimizer;
  float learning_rate;
  int64_t updates_done;
  int32_t intercept;  // The position of the weight that has no penalty, or -1.
};

struct OnlineResult {
  double loss = 0;  // Summed, each sample's from before it was trained on.
  double moved = 0;
  int64_t updates = 0;
};

// `before` and `after` are [keys, 1 + slots]: each key's weight and optimizer state.
// Writes the score that each sample had when its turn came.
OnlineResult LearnOnline(const LinearSamples& samples, Span<const int64_t> groups, GroupLoss loss,
                         const OnlineRule& rule, Span<const float> before, float* after,
                         float* scores);

}  // namespace zoo
