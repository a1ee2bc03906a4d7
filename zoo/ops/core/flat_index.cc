#include "zoo/ops/core/flat_index.h"

#include <algorithm>

namespace zoo {

FlatIndex::View::View(FlatIndex& index, int64_t keys)
    : index_(index), directory_(index.directory_), shift_(32 - index.depth_) {
  // Every segment may split, and the new keys fill others. Only crafted hashes would need more.
  index.most_segments_ = 2 * index.segments_.size() + keys / (kFull / 8) + 16;
  index.buckets_.Reserve(sizeof(Bucket) * kBuckets * index.most_segments_);
  buckets_ = index.buckets_.as<Bucket>();
}

FlatIndex::Entry* FlatIndex::Take(Bucket& bucket, Entry* entries) {
  for (uint32_t slot = 0; slot < kSlots; ++slot) {
    *entries = {bucket.hashes[slot], bucket.rows[slot]};
    entries += entries->row != kNone;
  }
  bucket = {};
  return entries;
}

// All that may have overflowed past the row is placed again, so that no search ends too early.
void FlatIndex::Erase(uint32_t hash, uint32_t row) {
  Entry moving[kFull + 1];
  Entry* end = moving;
  Bucket* buckets = SegmentOf(hash);
  for (bool overflows = true; overflows; ++hash) {
    overflows = buckets[hash % kBuckets].full();
    end = Take(buckets[hash % kBuckets], end);
  }
  segments_[NumberOf(moving->hash)].size -= end - moving;
  for (const Entry* entry = moving; entry < end; ++entry) {
    if (entry->row != row) Place(*entry);
  }
}

void FlatIndex::Split(uint32_t hash) {
  const uint32_t old_number = NumberOf(hash), new_number = segments_.size();
  const uint16_t depth = segments_[old_number].depth + 1;
  Require(depth <= 32 - kBucketBits && new_number < most_segments_,
          "a partition of the flat store is full");
  buckets_.Reserve(sizeof(Bucket) * kBuckets * (new_number + size_t{1}));
  if (depth > depth_) {
    std::vector<uint32_t> doubled(2 * directory_.size());
    for (size_t i = 0; i < doubled.size(); ++i) doubled[i] = directory_[i / 2];
    directory_.swap(doubled);
    ++depth_;
  }
  segments_.push_back({0, depth});
  segments_[old_number] = {0, depth};

  Entry moving[kFull + 1];
  Entry* end = moving;
  for (uint32_t at = 0; at < kBuckets; ++at) end = Take(SegmentOf(hash)[at], end);
  const size_t half = size_t{1} << (depth_ - depth);
  std::fill_n(directory_.begin() + (hash >> (32 - depth) | 1) * half, half, new_number);
  for (const Entry* entry = moving; entry < end; ++entry) Place(*entry);
}

}  // namespace zoo
