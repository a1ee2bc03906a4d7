// From a key's 32-bit hash to the rows that may hold the key. It grows a segment at a time.
#pragma once

#include <vector>

#include "zoo/ops/core/base.h"
#include "zoo/ops/core/pages.h"

namespace zoo {

// Extendible hashing (Fagin et al., 1979). The top bits of a hash choose a segment, and the low
// bits a slot in it, from which probing is linear. A full segment splits in two by one more top
// bit, so no insertion moves more than one segment, and no second copy of the index ever exists.
class FlatIndex {
 public:
  static constexpr uint32_t kNone = 0;  // Rows count from 1.

  FlatIndex() : slots_(sizeof(Slot) * kSlots) {}

  void Prefetch(uint32_t hash) const { __builtin_prefetch(SegmentOf(hash) + hash % kSlots); }

  // The first row with this hash for which is_wanted(row) holds, or kNone.
  template <class IsWanted>
  uint32_t Find(uint32_t hash, const IsWanted& is_wanted) const {
    const Slot* slots = SegmentOf(hash);
    for (uint32_t at = hash;; ++at) {
      const Slot slot = slots[at % kSlots];
      if (slot.row == kNone || (slot.hash == hash && is_wanted(slot.row))) return slot.row;
    }
  }

  void Insert(uint32_t hash, uint32_t row) {
    while (segments_[NumberOf(hash)].size >= kFull) Split(hash);
    Place({hash, row});
  }

  // The row must be there.
  void Erase(uint32_t hash, uint32_t row);

 private:
  static constexpr uint32_t kSlotBits = 12, kSlots = 1 << kSlotBits, kFull = kSlots * 3 / 4;

  struct Slot {
    uint32_t hash, row;
  };
  struct Segment {
    uint16_t size, depth;  // Its hashes have their top `depth` bits in common.
  };

  uint32_t NumberOf(uint32_t hash) const { return directory_[uint64_t{hash} >> (32 - depth_)]; }
  Slot* SegmentOf(uint32_t hash) const {
    return slots_.as<Slot>() + size_t{NumberOf(hash)} * kSlots;
  }

  void Place(Slot slot) {
    Slot* slots = SegmentOf(slot.hash);
    uint32_t at = slot.hash;
    while (slots[at % kSlots].row != kNone) ++at;
    slots[at % kSlots] = slot;
    ++segments_[NumberOf(slot.hash)].size;
  }

  void Split(uint32_t hash);

  Pages slots_;
  std::vector<Segment> segments_{Segment{0, 0}};
  std::vector<uint32_t> directory_{0};  // By the top `depth_` bits.
  int depth_ = 0;
};

}  // namespace zoo
