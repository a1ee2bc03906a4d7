// From a key's 32-bit hash to the rows that may hold the key. It grows a segment at a time.
#pragma once

#include <vector>

#include "zoo/ops/core/base.h"
#include "zoo/ops/core/pages.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace zoo {

// Extendible hashing (Fagin et al., 1979). The top bits of a hash choose a segment, and the low
// bits a bucket in it; a full bucket overflows into the next. A full segment splits in two by one
// more top bit, so no insertion moves more than one segment, and the index is never copied.
class FlatIndex {
  struct Bucket;

 public:
  static constexpr uint32_t kNone = 0;  // Rows count from 1.

  FlatIndex() : buckets_(sizeof(Bucket) * kBuckets) {}

  // The cache line at which a search starts.
  const void* Home(uint32_t hash) const { return SegmentOf(hash) + hash % kBuckets; }

  struct Guess {
    uint32_t row;      // One with the hash in its home, or kNone.
    const void* next;  // Where a search most likely goes on.
  };
  // Like Find, without a branch or a second cache miss.
  static Guess GuessAt(const void* home, uint32_t hash) {
    const Bucket* bucket = static_cast<const Bucket*>(home);
    const uint32_t slots = Matches(bucket->hashes, hash);
    return {bucket->rows[__builtin_ctz(slots | 1 << (kSlots - 1))] & -uint32_t(slots != 0),
            bucket + (bucket->full() & (hash % kBuckets != kBuckets - 1))};
  }

  // The first row with this hash for which is_wanted(row) holds, or kNone.
  template <class IsWanted>
  uint32_t Find(uint32_t hash, const IsWanted& is_wanted) const {
    const Bucket* buckets = SegmentOf(hash);
    for (uint32_t at = hash;; ++at) {
      const Bucket& bucket = buckets[at % kBuckets];
      for (uint32_t slots = Matches(bucket.hashes, hash); slots; slots &= slots - 1) {
        const uint32_t row = bucket.rows[__builtin_ctz(slots)];
        if (row == kNone || is_wanted(row)) return row;
      }
      if (!bucket.full()) return kNone;
    }
  }

  void Insert(uint32_t hash, uint32_t row) {
    while (segments_[NumberOf(hash)].size >= kFull) Split(hash);
    Place({hash, row});
  }

  // The row must be there.
  void Erase(uint32_t hash, uint32_t row);

  // Erases all, and keeps the memory.
  void Empty() {
    std::memset(buckets_.as<char>(), 0, sizeof(Bucket) * kBuckets * segments_.size());
    for (Segment& segment : segments_) segment.size = 0;
  }

  // Lets another thread guess while this index takes up to `keys` more. The view reads buckets that
  // may be changing, so a guess is right only if its row turns out to hold the key.
  class View {
   public:
    View(FlatIndex& index, int64_t keys);
    View(const View&) = delete;
    ~View() { index_.most_segments_ = SIZE_MAX; }

    const void* Home(uint32_t hash) const {
      return buckets_ + size_t{directory_[uint64_t{hash} >> shift_]} * kBuckets + hash % kBuckets;
    }

   private:
    FlatIndex& index_;
    const std::vector<uint32_t> directory_;
    const int shift_;
    const Bucket* buckets_;
  };

  Span<char> NextPage() { return buckets_.PageAfter(sizeof(Bucket) * kBuckets * segments_.size()); }

 private:
  static constexpr uint32_t kSlots = 8, kBucketBits = 9, kBuckets = 1 << kBucketBits;
  static constexpr uint32_t kFull = kBuckets * kSlots * 3 / 4;

  struct Entry {
    uint32_t hash, row;
  };
  struct Bucket {  // A cache line, filled from the front.
    bool full() const { return rows[kSlots - 1] != kNone; }
    uint32_t hashes[kSlots], rows[kSlots];
  };
  struct Segment {
    uint16_t size, depth;  // Its hashes have their top `depth` bits in common.
  };

  // A bit for each slot that holds `wanted`.
  static uint32_t Matches(const uint32_t* slots, uint32_t wanted) {
    uint32_t bits = 0;
#if defined(__SSE2__)
    for (int half : {0, 4}) {
      const __m128i four = _mm_load_si128(reinterpret_cast<const __m128i*>(slots + half));
      const __m128i equal = _mm_cmpeq_epi32(four, _mm_set1_epi32(wanted));
      bits |= _mm_movemask_ps(_mm_castsi128_ps(equal)) << half;
    }
#else
    for (uint32_t slot = 0; slot < kSlots; ++slot) bits |= (slots[slot] == wanted) << slot;
#endif
    return bits;
  }

  uint32_t NumberOf(uint32_t hash) const { return directory_[uint64_t{hash} >> (32 - depth_)]; }
  Bucket* SegmentOf(uint32_t hash) const {
    return buckets_.as<Bucket>() + size_t{NumberOf(hash)} * kBuckets;
  }

  void Place(Entry entry) {
    Bucket* buckets = SegmentOf(entry.hash);
    uint32_t at = entry.hash;
    while (buckets[at % kBuckets].full()) ++at;
    Bucket& bucket = buckets[at % kBuckets];
    const int slot = __builtin_ctz(Matches(bucket.rows, kNone));
    bucket.hashes[slot] = entry.hash, bucket.rows[slot] = entry.row;
    ++segments_[NumberOf(entry.hash)].size;
  }

  // Empties a bucket into `entries`, and returns where they end.
  static Entry* Take(Bucket& bucket, Entry* entries);
  void Split(uint32_t hash);

  Pages buckets_;
  std::vector<Segment> segments_{Segment{0, 0}};
  std::vector<uint32_t> directory_{0};  // By the top `depth_` bits.
  int depth_ = 0;
  size_t most_segments_ = SIZE_MAX;  // While a View needs the buckets to stay where they are.
};

}  // namespace zoo
