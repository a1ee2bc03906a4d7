// Which features' gradients go to the same rows of a pulled table.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace zoo {

struct Reach {  // Features that use only the rows first..last.
  int32_t first, last;
  std::vector<int> features;
};

// Merges those that overlap, so that each can be a task of its own. Deduped keys stand vocabulary
// by vocabulary, so few do.
inline std::vector<Reach> Disjoint(std::vector<Reach> reaches) {
  std::stable_sort(reaches.begin(), reaches.end(),
                   [](const Reach& a, const Reach& b) { return a.first < b.first; });
  std::vector<Reach> merged;
  for (const Reach& reach : reaches) {
    if (merged.empty() || reach.first > merged.back().last) {
      merged.push_back({reach.first, reach.last, {}});
    }
    merged.back().last = std::max(merged.back().last, reach.last);
    for (int feature : reach.features) merged.back().features.push_back(feature);
  }
  return merged;
}

// One group's rows, and the unused ones up to the next group's. So each row belongs to one.
inline std::pair<int64_t, int64_t> RowsAround(const std::vector<Reach>& groups, size_t group,
                                              int64_t rows) {
  return {group ? groups[group].first : 0,
          group + 1 < groups.size() ? groups[group + 1].first : rows};
}

}  // namespace zoo
