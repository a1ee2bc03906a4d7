// Skip-gram's updates, one window after the other, on a compact copy of a block's rows.
#pragma once

#include "zoo/ops/core/table.h"

namespace zoo {

// The fields of Windows, with `uses` for its distinct tokens.
struct SkipGramBlock {
  Uses uses;
  Span<const int32_t> tokens, reaches, noise, noise_at;
  int negatives;
  // For NCE, the log of how often each token is expected among a window's negatives. Empty for
  // negative sampling, which has neither this correction nor a bias.
  Span<const float> log_expected;
  float first_rate, last_rate;
};

struct SkipGramResult {
  double loss = 0;  // Summed over the pairs, each before its update.
  int64_t pairs = 0;
  double moved = 0;
};

// The table's parts are the input vector, the output vector and the bias. The inputs of a window's
// other tokens learn to tell its centre's output from the negatives', which they share: one step
// of SGD on the sum of `tf.nn.nce_loss`. Threads update the copy without locks (Hogwild).
SkipGramResult LearnSkipGram(const SkipGramBlock& block, Table& table, const ParallelFor& parallel);

}  // namespace zoo
