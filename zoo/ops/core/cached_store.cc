#include "zoo/ops/core/cached_store.h"

#include <numeric>

namespace zoo {

CachedStore::CachedStore(std::unique_ptr<HashTable> table, int words)
    : table_(std::move(table)),
      words_(words),
      capacity_(std::max<int64_t>(kCacheBytes / (words * sizeof(float)), kFewestRows)),
      rows_(capacity_ * words * sizeof(float)) {}

void CachedStore::Find(Span<const int64_t> keys, const float** rows) {
  const int32_t cached = Load(keys);
  for (int32_t slot : loaded_) {
    uses_[slot].again |= slot < cached;
    *rows++ = Row(slot);
  }
}

void CachedStore::Open(Span<const int64_t> keys, float** rows) {
  Load(keys);
  for (int32_t slot : loaded_) {
    unwritten_ += uses_[slot].absent && !uses_[slot].changed;
    uses_[slot].again |= std::exchange(uses_[slot].changed, true);
    *rows++ = Row(slot);
  }
}

int32_t CachedStore::Load(Span<const int64_t> keys) {
  constexpr int64_t kLookAhead = 16;
  if (index_.size() + keys.size() > capacity_) Evict();
  loaded_.resize(keys.size());
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (i + kLookAhead < keys.size()) index_.Prefetch(keys[i + kLookAhead]);
    loaded_[i] = index_.Intern(keys[i]);
  }
  rows_.Reserve(index_.size() * words_ * sizeof(float));  // One call may need more than the cache.
  const int32_t cached = uses_.size();
  ReadFrom(cached);
  return cached;
}

void CachedStore::ReadFrom(int32_t first_slot) {
  std::vector<int32_t> slots;
  std::vector<int64_t> keys;
  for (int32_t slot = first_slot; slot < index_.size(); ++slot) {
    written_.Prefetch(index_.keys()[std::min(slot + 8, index_.size() - 1)]);
    if (written_.MayHold(index_.keys()[slot]))
      slots.push_back(slot), keys.push_back(index_.keys()[slot]);
  }
  if (!keys.empty()) table_->Read(keys, Row(first_slot));
  // The rows that were read stand together at the front; from the back, each moves to its slot.
  for (int32_t slot = index_.size() - 1; slot >= first_slot; --slot) {
    if (slots.empty() || slots.back() != slot) {
      std::fill_n(Row(slot), words_, 0.f);
      continue;
    }
    slots.pop_back();
    std::memmove(Row(slot), Row(first_slot + slots.size()), words_ * sizeof(float));
  }
  for (int32_t slot = first_slot; slot < index_.size(); ++slot)
    uses_.push_back({IsBlank(Row(slot))});
}

// Keeps the rows that were found again, the longest-standing first, in at most half of the cache.
void CachedStore::Evict() {
  std::vector<int32_t> kept, dropped;
  for (size_t slot = 0; slot < uses_.size(); ++slot) {
    (uses_[slot].again && int64_t(kept.size()) < capacity_ / 2 ? kept : dropped).push_back(slot);
  }
  WriteBack(dropped);
  const std::vector<int64_t> keys = index_.keys();
  index_.Clear();
  for (int32_t from : kept) {
    const int32_t to = index_.Intern(keys[from]);
    if (to != from) std::copy_n(Row(from), words_, Row(to));
    uses_[to] = {uses_[from].absent, uses_[from].changed};
  }
  uses_.resize(kept.size());
  const int64_t most = kMostCacheBytes / (words_ * sizeof(float));
  capacity_ = std::max(capacity_, std::min(table_->size() / kShareOfTable, most));
}

void CachedStore::WriteBack(std::vector<int32_t> slots) {
  constexpr size_t kChunk = 256;  // Small enough to stay in the CPU's cache.
  const auto unchanged = [&](int32_t slot) { return !uses_[slot].changed; };
  slots.erase(std::remove_if(slots.begin(), slots.end(), unchanged), slots.end());
  std::vector<int64_t> keys;
  std::vector<float> rows;
  for (size_t start = 0; start < slots.size(); start += kChunk) {
    const Span<int32_t> chunk(&slots[start], std::min(kChunk, slots.size() - start));
    keys.clear(), rows.clear();
    for (int32_t slot : chunk) {
      keys.push_back(index_.keys()[slot]);
      rows.insert(rows.end(), Row(slot), Row(slot + 1));
    }
    table_->Write(keys, rows.data());
    for (int32_t slot : chunk) {
      if (uses_[slot].absent) --unwritten_, written_.Add(index_.keys()[slot]);
      uses_[slot].absent = uses_[slot].changed = false;
    }
  }
}

HashTable& CachedStore::Flushed() {
  std::vector<int32_t> all(uses_.size());
  std::iota(all.begin(), all.end(), 0);
  WriteBack(std::move(all));
  return *table_;
}

void CachedStore::Refilter(Span<const int64_t> keys) {
  if (erased_ <= keys.size()) return;
  written_ = {}, erased_ = 0;
  for (int64_t key : keys) written_.Add(key);
}

void CachedStore::Erase(Span<const int64_t> keys) {
  erased_ += keys.size();
  table_->Erase(keys);
  for (int64_t key : keys) {
    const int32_t slot = index_.Find(key);
    if (slot == KeyIndex::kAbsent) continue;
    unwritten_ -= uses_[slot].absent && uses_[slot].changed;
    uses_[slot] = {true};
    std::fill_n(Row(slot), words_, 0.f);
  }
}

void CachedStore::Clear() {
  table_->Clear();
  written_ = {};
  index_.Clear();
  uses_.clear();
  unwritten_ = 0;
}

}  // namespace zoo
