#include "zoo/ops/core/flat_store.h"

#include <algorithm>

namespace zoo {
namespace {

uint32_t HashOf(int64_t key) { return Mix(key) >> 32; }

}  // namespace

inline uint32_t FlatStore::Search(int64_t key, uint32_t hash) const {
  return index_.Find(hash, [&](uint32_t number) { return Key(number) == key; });
}

inline uint32_t FlatStore::Add(int64_t key, uint32_t hash) {
  const uint32_t number = free_.empty() ? used_ + 1 : free_.back();
  index_.Insert(hash, number);
  free_.empty() ? void(++used_) : free_.pop_back();
  std::memcpy(Row(number) - kKeyWords, &key, sizeof key);
  return number;
}

// A key costs two cache misses, its slot and its row. Each is asked for well before it is needed.
template <bool kInserts>
void FlatStore::Look(Span<const int64_t> keys, uint32_t* numbers) {
  constexpr int64_t kLookAhead = 24;
  Require(keys.size() <= kMaxKeys, "too many keys at once");
  if (kInserts) Reserve(used_ + keys.size());
  uint32_t hashes[kMaxKeys];
  for (int64_t i = -kLookAhead; i < keys.size(); ++i) {
    if (const int64_t ahead = i + kLookAhead; ahead < keys.size()) {
      index_.Prefetch(hashes[ahead] = HashOf(keys[ahead]));
    }
    if (i < 0) continue;
    numbers[i] = index_.Find(hashes[i], [](uint32_t) { return true; });
    __builtin_prefetch(Row(numbers[i]) - kKeyWords);
  }
  for (int64_t i = 0; i < keys.size(); ++i) {
    if (numbers[i] == FlatIndex::kNone ? !kInserts : Key(numbers[i]) == keys[i]) continue;
    numbers[i] = Search(keys[i], hashes[i]);  // It may have come earlier in this call.
    if (kInserts && numbers[i] == FlatIndex::kNone) numbers[i] = Add(keys[i], hashes[i]);
  }
}

void FlatStore::Find(Span<const int64_t> keys, const float** rows) {
  uint32_t numbers[kMaxKeys];
  Look<false>(keys, numbers);
  for (int64_t i = 0; i < keys.size(); ++i) rows[i] = Row(numbers[i]);
}

void FlatStore::OpenNumbered(Span<const int64_t> keys, uint32_t* numbers) {
  Look<true>(keys, numbers);
}

void FlatStore::Open(Span<const int64_t> keys, float** rows) {
  uint32_t numbers[kMaxKeys];
  Look<true>(keys, numbers);
  for (int64_t i = 0; i < keys.size(); ++i) rows[i] = Row(numbers[i]);
}

void FlatStore::Erase(Span<const int64_t> keys) {
  for (int64_t key : keys) {
    const uint32_t number = Search(key, HashOf(key));
    if (number == FlatIndex::kNone) continue;
    free_.push_back(number);
    index_.Erase(HashOf(key), number);
    std::fill_n(Row(number), words_, 0.f);
  }
}

void FlatStore::Clear() {
  index_ = FlatIndex();
  arena_ = Pages();
  used_ = 0;
  free_ = {};
  Reserve(0);
}

void FlatStore::Reserve(int64_t rows) {
  Require(rows < UINT32_MAX, "a partition of the flat store is full");
  arena_.Reserve((rows + 1) * (kKeyWords + words_) * sizeof(float));
}

void FlatStore::Export(int64_t* keys, float* rows) const {
  std::vector<bool> is_free(used_ + 1);
  for (uint32_t number : free_) is_free[number] = true;
  for (int64_t number = 1; number <= used_; ++number) {
    if (is_free[number]) continue;
    *keys++ = Key(number);
    CopyFloats(Row(number), words_, rows);
    rows += words_;
  }
}

}  // namespace zoo
