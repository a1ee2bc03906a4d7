#include "zoo/ops/core/windows.h"

#include <algorithm>

namespace zoo {
namespace {

// Past this, a block uses its draws several times over. That keeps the rows that it needs in
// proportion to its length, and leaves each negative's distribution as it is.
constexpr int64_t kFreshDraws = 1 << 18;

}  // namespace

WindowSampler::WindowSampler(Span<const int32_t> token_of, Span<const float> keep,
                             Span<const int32_t> noise_of, AliasTables noise)
    : token_of_(token_of.begin(), token_of.end()),
      keep_(keep.begin(), keep.end()),
      noise_of_(noise_of.begin(), noise_of.end()),
      noise_(std::move(noise)) {
  Require(noise_of.size() == keep.size(), "each token needs a distribution of noise");
  for (int32_t token : token_of) Require(token < keep.size(), "there is no token ", token);
  for (int32_t table : noise_of) {
    Require(table >= 0 && table < noise_.size() && !noise_.IsEmpty(table), "a token has no noise");
  }
}

Windows WindowSampler::Draw(Span<const int32_t> elements, int window, int negatives,
                            Random random) const {
  Require(window > 0 && negatives > 0, "a window needs a size and negatives");
  Require((elements.size() + kFreshDraws) * 2 + noise_.size() * 2 * negatives < INT32_MAX,
          "the block is too long; lower --batch_size");
  Windows drawn;
  std::vector<int32_t> place_of(keep_.size(), -1);
  const auto place = [&](int32_t token) {
    Require(token >= 0 && token < int64_t(place_of.size()), "there is no token ", token);
    if (place_of[token] < 0) {
      place_of[token] = drawn.distinct.size();
      drawn.distinct.push_back(token), drawn.counts.push_back(0);
    }
    return place_of[token];
  };

  std::vector<int64_t> centres(noise_.size());  // By distribution.
  for (auto* each : {&drawn.tokens, &drawn.reaches, &drawn.noise_at})
    each->reserve(elements.size());
  const auto add = [&](int32_t token, int32_t table) {
    drawn.tokens.push_back(token), drawn.noise_at.push_back(table);
    drawn.reaches.push_back(1 + random.Below(window));
  };
  for (int32_t element : elements) {
    if (element == kBreak) {
      add(kBreak, 0);
      continue;
    }
    Require(element >= 0 && element < int64_t(token_of_.size()), "the corpus holds ", element);
    const int32_t token = token_of_[element];
    if (token < 0 || random.Fraction() >= keep_[token]) continue;
    add(place(token), noise_of_[token]);
    ++drawn.counts[drawn.tokens.back()], ++centres[noise_of_[token]];
  }

  struct Pool {
    int64_t begin, end, next;
  };
  std::vector<Pool> pools;
  for (int64_t table = 0; table < noise_.size(); ++table) {
    const int64_t count = centres[table], begin = drawn.noise.size();
    const int64_t fair =
        std::max(count, kFreshDraws * count / std::max<int64_t>(elements.size(), 1));
    const int64_t size = CeilDiv(std::min(count * negatives, fair), negatives) * negatives;
    for (int64_t i = 0; i < size; ++i) drawn.noise.push_back(noise_.Draw(table, random));
    pools.push_back({begin, begin + size, begin});
  }
  for (int32_t& token : drawn.noise) token = place(token);
  for (size_t i = 0; i < drawn.tokens.size(); ++i) {
    if (drawn.tokens[i] == kBreak) continue;
    Pool& pool = pools[drawn.noise_at[i]];
    drawn.noise_at[i] = pool.next;
    if ((pool.next += negatives) == pool.end) pool.next = pool.begin;
  }
  return drawn;
}

}  // namespace zoo
