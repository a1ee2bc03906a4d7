// A Bloom filter that grows with its keys.
#pragma once

#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

// Never misses a key that was added, and claims a few in a hundred of the others.
class KeyFilter {
 public:
  explicit KeyFilter(int64_t expected_keys = 0) {
    while (first_words_ * kKeysPerWord < size_t(expected_keys)) first_words_ *= 2;
  }

  void Add(int64_t key) {
    if (room_ == 0) {  // A full level stays as it is, and a larger one takes over.
      levels_.emplace_back(levels_.empty() ? first_words_ : levels_.back().size() * kGrowth);
      room_ = levels_.back().size() * kKeysPerWord;
    }
    --room_;
    const uint64_t hash = Mix(~key);
    levels_.back()[Word(hash, levels_.back())] |= Bits(hash);
  }

  void Prefetch(int64_t key) const {
    for (const auto& level : levels_) __builtin_prefetch(&level[Word(Mix(~key), level)]);
  }

  bool MayHold(int64_t key) const {
    const uint64_t hash = Mix(~key), bits = Bits(hash);
    bool found = false;
    for (const auto& level : levels_) found |= (level[Word(hash, level)] & bits) == bits;
    return found;
  }

 private:
  static constexpr size_t kGrowth = 4, kKeysPerWord = 6;

  // All of a key's bits lie in one word, so that a level costs one cache miss.
  static size_t Word(uint64_t hash, const std::vector<uint64_t>& level) {
    return (hash >> 24) & (level.size() - 1);
  }
  static uint64_t Bits(uint64_t hash) {
    const auto bit = [&](int shift) { return uint64_t{1} << (hash >> shift & 63); };
    return bit(0) | bit(6) | bit(12) | bit(18);
  }

  std::vector<std::vector<uint64_t>> levels_;
  size_t first_words_ = 1 << 12;
  int64_t room_ = 0;
};

}  // namespace zoo
