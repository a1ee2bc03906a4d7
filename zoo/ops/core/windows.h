// Everything that is random about a block of skip-gram's work: subsampling, windows and noise.
#pragma once

#include "zoo/ops/core/alias.h"
#include "zoo/ops/core/corpus.h"

namespace zoo {

// A window is centred on each of `tokens`. Tokens go by their place in `distinct`.
struct Windows {
  std::vector<int32_t> distinct, counts;
  std::vector<int32_t> tokens;   // With kBreaks.
  std::vector<int32_t> reaches;  // How far each window goes to either side.
  std::vector<int32_t> noise;
  std::vector<int32_t> noise_at;  // Where each window's negatives start in `noise`.
};

class WindowSampler {
 public:
  // `token_of` maps a corpus's elements to tokens, or to -1. A token stays with the chance `keep`,
  // and its negatives come from the distribution of `noise` that `noise_of` names.
  WindowSampler(Span<const int32_t> token_of, Span<const float> keep, Span<const int32_t> noise_of,
                AliasTables noise);

  Windows Draw(Span<const int32_t> elements, int window, int negatives, Random random) const;

 private:
  const std::vector<int32_t> token_of_;
  const std::vector<float> keep_;
  const std::vector<int32_t> noise_of_;
  const AliasTables noise_;
};

}  // namespace zoo
