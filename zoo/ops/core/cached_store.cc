#include "zoo/ops/core/cached_store.h"

namespace zoo {

CachedStore::CachedStore(std::unique_ptr<HashTable> table, int words)
    : table_(std::move(table)), words_(words), capacity_(CapacityFor(0)), cache_(words + 1) {}

int64_t CachedStore::CapacityFor(int64_t wanted) const {
  const int64_t bytes = words_ * sizeof(float);
  return std::max({kCacheBytes / bytes, kFewestRows, std::min(wanted, kMostCacheBytes / bytes)});
}

void CachedStore::Reserve(int64_t rows, bool all) {
  if (size() > 0) return;
  const int64_t wanted = rows + rows / 4;
  cache_.Clear(), is_whole_ = true;
  capacity_ = std::max(CapacityFor(wanted), all ? wanted : 0);
  written_ = KeyFilter(rows);
  cache_.Reserve(std::min(rows, capacity_));
}

void CachedStore::Find(Span<const int64_t> keys, const float** rows) {
  Load(keys, const_cast<float**>(rows), [](Use& use) { use.again = true; });
}

void CachedStore::Open(Span<const int64_t> keys, float** rows) {
  Load(keys, rows, [](Use&) {});
  for (int64_t i = 0; i < keys.size(); ++i) {
    Use& use = UseOf(rows[i]);
    unwritten_ += use.absent & !use.changed;
    use.again |= std::exchange(use.changed, true);
  }
}

template <class Again>
void CachedStore::Load(Span<const int64_t> keys, float** rows, const Again& again) {
  if (cache_.size() + keys.size() > capacity_) Evict();
  cache_.Open(keys, rows);  // One call may need more than the capacity.
  std::vector<float*> fresh;
  for (int64_t i = 0; i < keys.size(); ++i) {
    __builtin_prefetch(rows[std::min(i + 16, keys.size() - 1)] + words_);
    Use& use = UseOf(rows[i]);
    std::exchange(use.loaded, true) ? again(use) : fresh.push_back(rows[i]);
  }
  Read(fresh);
}

void CachedStore::Read(const std::vector<float*>& rows) {
  std::vector<int64_t> keys;
  std::vector<float*> written;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (!is_whole_) written_.Prefetch(FlatStore::KeyOf(rows[std::min(i + 16, rows.size() - 1)]));
    const int64_t key = FlatStore::KeyOf(rows[i]);
    UseOf(rows[i]).absent = true;
    if (!is_whole_ && written_.MayHold(key)) keys.push_back(key), written.push_back(rows[i]);
  }
  if (keys.empty()) return;
  for (float* row : written) UseOf(row) = {};  // In case reading fails.
  table_->Read(keys, written.data());
  for (float* row : written) UseOf(row) = {true, IsBlank(row)};
}

// Keeps the rows that were found again, the longest-standing first, in at most half of the cache.
void CachedStore::Evict() {
  is_whole_ = false;
  int64_t room = capacity_ / 2;
  WriteBack([&](Use& use) { return !(use.again = use.again && room-- > 0); });
  cache_.KeepOnly([&](float* row) { return std::exchange(UseOf(row).again, false); });
  capacity_ = std::max(capacity_, CapacityFor(stored_ / kShareOfTable));
}

template <class Wanted>
void CachedStore::WriteBack(const Wanted& is_wanted) {
  std::vector<int64_t> keys, added;
  std::vector<float*> rows;
  for (int64_t number = 1; number <= cache_.size(); ++number) {
    Use& use = UseOf(cache_.Row(number));
    if (!is_wanted(use) || !use.changed) continue;
    keys.push_back(cache_.Key(number)), rows.push_back(cache_.Row(number));
    if (use.absent) added.push_back(keys.back());
  }
  if (!keys.empty()) table_->Write(keys, rows.data());
  for (float* row : rows) UseOf(row).absent = UseOf(row).changed = false;
  for (size_t i = 0; i < added.size(); ++i) {
    written_.Prefetch(added[std::min(i + 16, added.size() - 1)]);
    written_.Add(added[i]);
  }
  unwritten_ -= added.size(), stored_ += added.size();
}

HashTable& CachedStore::Flushed() {
  WriteBack([](Use&) { return true; });
  return *table_;
}

void CachedStore::Refilter(Span<const int64_t> keys) {
  if (erased_ <= keys.size()) return;
  written_ = KeyFilter(), erased_ = 0;
  for (int64_t key : keys) written_.Add(key);
}

void CachedStore::Erase(Span<const int64_t> keys) {
  erased_ += keys.size();
  table_->Erase(keys);
  stored_ = table_->size();
  std::vector<const float*> rows(keys.size());
  cache_.Find(keys, rows.data());
  for (const float* found : rows) {
    float* row = const_cast<float*>(found);
    if (!UseOf(row).loaded) continue;
    unwritten_ -= UseOf(row).absent && UseOf(row).changed;
    UseOf(row) = {true, true};
    std::fill_n(row, words_, 0.f);
  }
}

void CachedStore::Clear() {
  table_->Clear();
  written_ = KeyFilter();
  cache_.Clear();
  stored_ = unwritten_ = 0, is_whole_ = true;
}

}  // namespace zoo
