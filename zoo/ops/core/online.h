// Trains a linear model sample by sample, or group by group.
#pragma once

#include "zoo/ops/core/linear_samples.h"
#include "zoo/ops/core/losses.h"
#include "zoo/ops/core/table.h"

namespace zoo {

struct OnlineRule {
  float learning_rate;
  int64_t step;  // For the rows' headers.
  int64_t updates_done;
  bool intercept;  // Whether each sample's last term is the one without a penalty.
};

struct OnlineResult {
  double loss = 0;  // Summed, each sample's from before it was trained on.
  double moved = 0;
  int64_t updates = 0;
};

// Writes the score that each sample had when its turn came.
OnlineResult LearnOnline(const LinearSamples& samples, Span<const int64_t> groups, GroupLoss loss,
                         const OnlineRule& rule, Table& table, float* scores,
                         const ParallelFor& parallel);

}  // namespace zoo
