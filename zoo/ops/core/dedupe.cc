#include "zoo/ops/core/dedupe.h"

namespace zoo {

void Deduper::Add(const Lists& lists, const int64_t* ids, const int64_t* salts,
                  const int32_t* repeats, int32_t* index) {
  lists.Checked();
  for (int64_t feature = 0; feature < lists.features; ++feature) {
    const size_t number = salts_.Intern(salts[feature]);
    if (number == vocabularies_.size()) vocabularies_.emplace_back().salt = salts[feature];
    vocabularies_[number].members.push_back(
        {added_++, lists.rows, lists.of(feature), repeats, ids, index});
  }
}

void Deduper::Vocabulary::Find() {
  constexpr int64_t kLookAhead = 16, kMostExpected = 1 << 16;
  int64_t ids = 0;
  for (const Feature& one : members) ids += one.offsets[one.rows] - one.offsets[0];
  KeyIndex found(std::min(ids, kMostExpected));
  counts.assign(ids, 0);
  for (const Feature one : members) {
    const int32_t last = one.offsets[one.rows] - 1;
    for (int64_t row = 0; row < one.rows; ++row) {
      for (int32_t i = one.offsets[row], end = one.offsets[row + 1]; i < end; ++i) {
        if (ids > kMostExpected)
          found.Prefetch(one.ids[std::min<int64_t>(i + kLookAhead, last)] ^ salt);
        int32_t& count = counts[one.index[i] = found.Intern(one.ids[i] ^ salt)];
        count = static_cast<uint32_t>(count) + one.repeats[row];
      }
    }
    features.resize(found.size(), one.number);
  }
  keys = found.keys();
  counts.resize(keys.size());
}

void Deduper::Run(const ParallelFor& parallel) {
  parallel(vocabularies_.size(), [&](int64_t number) { vocabularies_[number].Find(); });
  for (const Vocabulary& vocabulary : vocabularies_) {
    const int32_t first = keys.size();
    keys.insert(keys.end(), vocabulary.keys.begin(), vocabulary.keys.end());
    counts.insert(counts.end(), vocabulary.counts.begin(), vocabulary.counts.end());
    features.insert(features.end(), vocabulary.features.begin(), vocabulary.features.end());
    for (const Feature& one : vocabulary.members) {
      for (int32_t i = one.offsets[0], end = one.offsets[one.rows]; i < end; ++i)
        one.index[i] += first;
    }
  }
}

}  // namespace zoo
