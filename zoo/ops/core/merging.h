// Updates that several workers make to one row at once, each from a copy that has gone stale.
#pragma once

#include "zoo/ops/core/table.h"

namespace zoo {

// What a block of sequential updates did to its copy of some rows.
struct Changes : Uses {
  // [keys, state_words]: after, less before. In the place of FTRL's z stands the one gradient that
  // would have had the block's effect.
  const float* state;
  const uint32_t* counts_seen;  // Each row's count when it was copied.
  int64_t overlaps;             // Blocks that ran beside this one; for rows that count no further.
  float rate;
  float curvature;      // Of the loss along a row, for each use of it.
  int32_t unpenalised;  // The intercept's vocabulary, or -1.
};

// Adds a share of each change: (memory + own) / (memory + own + others), in uses of the row.
// `memory` is how many uses it takes the optimizer to correct an error. Changes far short of that
// add up, as they would in turn. Longer ones have each made the same correction, and are averaged.
void MergeChanges(const Changes& changes, Table& table, const ParallelFor& parallel);

// A row is two counts and the time that they are decayed to. `counts` is [keys, 2].
void AddDecayedCounts(const Uses& uses, const float* counts, const float* half_lives, float now,
                      Table& table, const ParallelFor& parallel);

}  // namespace zoo
