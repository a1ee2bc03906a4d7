// Which partition of a Table a key belongs to.
#pragma once

#include <limits>
#include <numeric>
#include <vector>

#include "zoo/ops/core/simd.h"

namespace zoo {

// From the low half of the hash: the stores use the high half inside a partition.
inline uint32_t PartitionOf(int64_t key, uint64_t partitions) {
  return uint32_t(Mix(key)) * partitions >> 32;
}

// Keys sorted by partition.
struct Shares {
  Shares(Span<const int64_t> given, uint64_t partitions)
      : starts(partitions + 1), positions(given.size()), keys(given.size()) {
    Require(given.size() <= std::numeric_limits<int32_t>::max(), "too many keys at once");
    std::vector<uint32_t> homes(given.size());
    simd::Widest([given, partitions, to = homes.data()](auto) {
      for (int64_t i = 0; i < given.size(); ++i) to[i] = PartitionOf(given[i], partitions);
    });
    for (uint32_t home : homes) ++starts[home + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<int32_t> next = starts;
    for (int64_t i = 0; i < given.size(); ++i) {
      const int32_t at = next[homes[i]]++;
      keys[at] = given[i];
      positions[at] = i;
    }
  }

  std::vector<int32_t> starts;     // By partition.
  std::vector<int32_t> positions;  // Where each key stood.
  std::vector<int64_t> keys;
};

}  // namespace zoo
