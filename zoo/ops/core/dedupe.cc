#include "zoo/ops/core/dedupe.h"

#include "zoo/ops/core/simd.h"

namespace zoo {

void Deduper::Add(const Lists& lists, const int64_t* ids, const int64_t* salts,
                  const int32_t* labels, const int32_t* repeats, int32_t* index) {
  lists.Checked();
  for (int64_t feature = 0; feature < lists.features; ++feature) {
    const size_t number = salts_.Intern(salts[feature]);
    if (number == vocabularies_.size()) vocabularies_.emplace_back().salt = salts[feature];
    vocabularies_[number].members.push_back(
        {labels[feature], lists.rows, lists.of(feature), repeats, ids, index});
  }
}

void Deduper::Vocabulary::Find() {
  constexpr int64_t kMostExpected = 1 << 16;
  int64_t ids = 0;
  for (const Feature& one : members) ids += one.offsets[one.rows] - one.offsets[0];
  found = KeyIndex(std::min(ids, kMostExpected));
  for (Feature& one : members) {
    const int32_t first = one.offsets[0], count = one.offsets[one.rows] - first;
    simd::Widest([&](auto) { found.InternAll({one.ids + first, count}, salt, one.index + first); });
    one.keys_so_far = found.size();
  }
  found.DropSlots();
}

void Deduper::Vocabulary::Write(const Distinct& to) const {
  std::copy(found.keys().begin(), found.keys().end(), to.keys + first);
  std::fill_n(to.counts + first, found.size(), 0);
  int32_t done = 0;
  for (const Feature one : members) {
    int32_t* labels = to.labels + first;
    std::fill(labels + done, labels + one.keys_so_far, one.label);
    done = one.keys_so_far;
    const int32_t start = first;
    for (int64_t row = 0; row < one.rows; ++row) {
      const uint32_t repeats = one.repeats[row];
      for (int32_t i = one.offsets[row], end = one.offsets[row + 1]; i < end; ++i) {
        int32_t& count = to.counts[one.index[i] += start];
        count = static_cast<uint32_t>(count) + repeats;
      }
    }
  }
}

int64_t Deduper::Find(const ParallelFor& parallel) {
  parallel(vocabularies_.size(), [&](int64_t number) { vocabularies_[number].Find(); });
  int64_t total = 0;
  for (Vocabulary& one : vocabularies_) total = (one.first = total) + one.found.size();
  Require(total <= INT32_MAX, "a batch cannot hold ", total, " distinct ids");
  return total;
}

void Deduper::Write(const Distinct& to, const ParallelFor& parallel) const {
  parallel(vocabularies_.size(), [&](int64_t number) { vocabularies_[number].Write(to); });
}

}  // namespace zoo
