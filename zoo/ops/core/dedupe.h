// Finds a batch's distinct keys, so that the table is probed once for each.
#pragma once

#include <vector>

#include "zoo/ops/core/key_index.h"
#include "zoo/ops/core/lists.h"

namespace zoo {

class Deduper {
 public:
  explicit Deduper(int64_t expected_keys = 0) : index_(expected_keys) {}

  // Adds the ids of one sample table, and writes where each one's key stands in keys().
  // A key is id ^ salts[feature]. `repeats` says how many samples use each row.
  void Add(const Lists& lists, const int64_t* ids, const int64_t* salts, const int32_t* repeats,
           int32_t* index);

  // In order of first appearance.
  const std::vector<int64_t>& keys() const { return index_.keys(); }
  // How often each key occurs among the samples.
  const std::vector<int32_t>& counts() const { return counts_; }
  // The feature in which each key first appeared, counting on through all calls of Add.
  const std::vector<int32_t>& features() const { return features_; }

 private:
  KeyIndex index_;
  std::vector<int32_t> counts_, features_;
  int32_t feature_ = 0;
};

}  // namespace zoo
