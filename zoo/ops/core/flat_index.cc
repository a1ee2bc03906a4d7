#include "zoo/ops/core/flat_index.h"

#include <algorithm>

namespace zoo {

void FlatIndex::Erase(uint32_t hash, uint32_t row) {
  Slot* slots = SegmentOf(hash);
  uint32_t hole = hash;
  while (slots[hole % kSlots].row != row) ++hole;
  // Later slots move up where they may, so that no search ends early at the hole.
  for (uint32_t at = hole + 1; slots[at % kSlots].row != kNone; ++at) {
    if ((at - slots[at % kSlots].hash) % kSlots < (at - hole) % kSlots) continue;
    slots[hole % kSlots] = slots[at % kSlots];
    hole = at;
  }
  slots[hole % kSlots] = {};
  --segments_[NumberOf(hash)].size;
}

void FlatIndex::Split(uint32_t hash) {
  const uint32_t old_number = NumberOf(hash), new_number = segments_.size();
  const uint16_t depth = segments_[old_number].depth + 1;
  Require(depth <= 32 - kSlotBits, "a partition of the flat store is full");
  slots_.Reserve(sizeof(Slot) * kSlots * (new_number + size_t{1}));
  if (depth > depth_) {
    std::vector<uint32_t> doubled(2 * directory_.size());
    for (size_t i = 0; i < doubled.size(); ++i) doubled[i] = directory_[i / 2];
    directory_.swap(doubled);
    ++depth_;
  }
  segments_.push_back({0, depth});
  segments_[old_number] = {0, depth};

  Slot moving[kSlots];
  Slot* slots = SegmentOf(hash);
  int count = 0;
  for (uint32_t at = 0; at < kSlots; ++at) {
    moving[count] = std::exchange(slots[at], {});
    count += moving[count].row != kNone;
  }
  const size_t half = size_t{1} << (depth_ - depth);
  std::fill_n(directory_.begin() + (hash >> (32 - depth) | 1) * half, half, new_number);
  for (int i = 0; i < count; ++i) Place(moving[i]);
}

}  // namespace zoo
