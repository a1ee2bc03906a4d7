// Finds a batch's distinct keys, so that the table is probed once for each.
#pragma once

#include <vector>

#include "zoo/ops/core/key_index.h"
#include "zoo/ops/core/lists.h"

namespace zoo {

// Each salt's keys are found by themselves: on any thread, and in an index that fits its cache.
class Deduper {
 public:
  // Adds the ids of one sample table. A key is id ^ salts[feature]. `repeats` says how many samples
  // use each row. Run writes to `index` where each id's key stands.
  void Add(const Lists& lists, const int64_t* ids, const int64_t* salts, const int32_t* repeats,
           int32_t* index);
  void Run(const ParallelFor& parallel);

  // By salt, and within a salt, in order of first appearance.
  std::vector<int64_t> keys;
  // How often each key occurs among the samples.
  std::vector<int32_t> counts;
  // The feature in which each key first appeared, counting on through all calls of Add.
  std::vector<int32_t> features;

 private:
  struct Feature {
    int32_t number;
    int64_t rows;
    const int32_t *offsets, *repeats;
    const int64_t* ids;
    int32_t* index;
  };
  struct Vocabulary {
    void Find();

    int64_t salt;
    std::vector<Feature> members;
    std::vector<int64_t> keys;
    std::vector<int32_t> counts, features;
  };

  KeyIndex salts_;
  std::vector<Vocabulary> vocabularies_;
  int32_t added_ = 0;
};

}  // namespace zoo
