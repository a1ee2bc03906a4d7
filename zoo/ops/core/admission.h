// Decides which new keys get a row.
#pragma once

#include <atomic>
#include <vector>

#include "zoo/ops/core/pages.h"
#include "zoo/ops/core/store.h"

namespace zoo {

struct AdmissionRule {
  int count;          // A key gets its row at this many uses.
  float probability;  // Or at each use with this chance.
};

// Some keys, and where each stood among all the keys.
struct Selection {
  std::vector<int64_t> keys;
  std::vector<int32_t> positions;
};

// Uses are counted in a counting Bloom filter of fixed size, whose counts are never too low until
// it ages: a block that fills up halves its counts. Each partition of a Table has blocks of its
// own, which its lock guards.
class Admission {
 public:
  static constexpr int64_t kBlockBytes = 64;

  // `rules` is by vocabulary.
  Admission(std::vector<AdmissionRule> rules, int64_t filter_bytes, int partitions, uint64_t seed);

  // Those of one partition's keys that have a row in `store`, or are to get one. Keys may repeat.
  // `vocabularies` and `uses` go by position; without `uses`, each has one.
  Selection Select(Store& store, Span<const int64_t> keys, const int32_t* positions,
                   const int32_t* vocabularies, const int32_t* uses, int64_t step);

  Span<uint8_t> filter() const { return {filter_.as<uint8_t>(), blocks_ * kBlockBytes}; }

  struct Tally {
    std::atomic<int64_t> admitted{0}, refused_uses{0};
  };
  const std::vector<Tally>& tallies() const { return tallies_; }

 private:
  uint8_t* BlockOf(int64_t key) const;
  bool Reaches(int64_t key, int64_t uses, int needed);

  const std::vector<AdmissionRule> rules_;
  const int64_t blocks_;
  const uint64_t seed_;
  Pages filter_;
  std::vector<Tally> tallies_;
};

}  // namespace zoo
