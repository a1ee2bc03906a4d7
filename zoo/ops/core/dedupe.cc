#include "zoo/ops/core/dedupe.h"

namespace zoo {

inline int32_t& Deduper::SlotOf(int64_t key) {
  const size_t mask = slots_.size() - 1;
  size_t slot = Mix(key) >> (64 - bits_);
  while (slots_[slot] != kEmpty && keys_[slots_[slot]] != key) slot = (slot + 1) & mask;
  return slots_[slot];
}

inline int32_t Deduper::Intern(int64_t key) {
  int32_t& slot = SlotOf(key);
  if (slot != kEmpty) return slot;
  const int32_t position = slot = keys_.size();
  keys_.push_back(key);
  counts_.push_back(0);
  features_.push_back(feature_);
  // Kept sparse: a collision costs a mispredicted branch.
  if (keys_.size() * 4 > slots_.size()) Grow();
  return position;
}

void Deduper::Grow() {
  bits_ += 2;
  slots_.assign(size_t{1} << bits_, kEmpty);
  for (size_t i = 0; i < keys_.size(); ++i) SlotOf(keys_[i]) = i;
}

void Deduper::Add(const Lists& lists, const int64_t* ids, const int64_t* salts,
                  const int32_t* repeats, int32_t* index) {
  lists.Checked();
  for (int64_t feature = 0; feature < lists.features; ++feature, ++feature_) {
    const int32_t* offsets = lists.of(feature);
    for (int64_t row = 0; row < lists.rows; ++row) {
      for (int32_t i = offsets[row], end = offsets[row + 1]; i < end; ++i) {
        const int32_t position = index[i] = Intern(ids[i] ^ salts[feature]);
        counts_[position] = static_cast<uint32_t>(counts_[position]) + repeats[row];
      }
    }
  }
}

}  // namespace zoo
