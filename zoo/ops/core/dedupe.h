// Finds a batch's distinct keys, so that the table is probed once for each.
#pragma once

#include <vector>

#include "zoo/ops/core/key_index.h"
#include "zoo/ops/core/lists.h"

namespace zoo {

// Each salt's keys are found by themselves: on any thread, and in an index that fits its cache.
class Deduper {
 public:
  // By salt, and within a salt, in order of first appearance.
  struct Distinct {
    int64_t* keys;
    int32_t* counts;  // How often each key occurs among the samples.
    int32_t* labels;  // That of the feature in which it first appeared.
  };

  // Adds the ids of one sample table. A key is id ^ salts[feature]. `repeats` says how many samples
  // use each row. `index` gets where each id's key stands.
  void Add(const Lists& lists, const int64_t* ids, const int64_t* salts, const int32_t* labels,
           const int32_t* repeats, int32_t* index);
  // Returns how many keys there are to Write.
  int64_t Find(const ParallelFor& parallel);
  void Write(const Distinct& to, const ParallelFor& parallel) const;

 private:
  struct Feature {
    int32_t label;
    int64_t rows;
    const int32_t *offsets, *repeats;
    const int64_t* ids;
    int32_t* index;
    int32_t keys_so_far = 0;
  };
  struct Vocabulary {
    void Find();
    void Write(const Distinct& to) const;

    int64_t salt;
    std::vector<Feature> members;
    KeyIndex found;
    int64_t first = 0;  // Its keys' place among all.
  };

  KeyIndex salts_;
  std::vector<Vocabulary> vocabularies_;
};

}  // namespace zoo
