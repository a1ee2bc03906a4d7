// A Store whose rows stand side by side in order of arrival, and are changed where they stand.
#pragma once

#include <array>
#include <vector>

#include "zoo/ops/core/flat_index.h"
#include "zoo/ops/core/store.h"

namespace zoo {

// Frequent ids arrive early, so their rows are neighbours and stay in the CPU's caches.
class FlatStore final : public Store {
 public:
  static constexpr int kBurst = 256;  // Keys whose cache lines are fetched together.

  explicit FlatStore(int words) : words_(words) { Clear(); }

  void Find(Span<const int64_t> keys, const float** rows) override;
  void Open(Span<const int64_t> keys, float** rows) override;
  void Erase(Span<const int64_t> keys) override;
  void Clear() override;
  int64_t size() const override { return used_ - free_.size(); }

  // Erases the rows that `keeps(row)` refuses, and closes the gaps. None may have been erased.
  template <class Keeps>
  void KeepOnly(const Keeps& keeps);

  // Copies out every key and row.
  void Export(int64_t* keys, float* rows) const;

  // Of the rows whose word number `word` is a float other than 0.
  int64_t CountNonzero(int word) const;

  // Like Open, by number. While nothing is erased, rows are numbered from 1 as they arrive.
  void OpenNumbered(Span<const int64_t> keys, uint32_t* numbers);
  // Until that many keys have been inserted, no row moves.
  void MakeRoom(int64_t keys);
  // Likewise, for keys that are sure to come. `reserved` is then the memory that they will take.
  void Reserve(int64_t keys) { MakeRoom(keys), reserved_ = used_ + keys; }
  Span<char> reserved() const { return {arena_.as<char>(), int64_t(BytesOf(reserved_))}; }
  // The memory that the rows and the index will grow into next.
  std::array<Span<char>, 2> NextPages();

  // Calls found(i, store, number) for each key in turn, in the store that store_of(key) points at.
  // To insert, those must have room.
  template <bool kInserts, class StoreOf, class Found>
  static void Look(Span<const int64_t> keys, const StoreOf& store_of, const Found& found);

  float* Row(uint32_t number) const { return arena_.as<float>() + number * stride() + kKeyWords; }
  int64_t Key(uint32_t number) const { return KeyOf(Row(number)); }
  FlatIndex& index() { return index_; }
  int64_t stride() const { return kKeyWords + words_; }

  static int64_t KeyOf(const float* row) {
    int64_t key;
    std::memcpy(&key, row - kKeyWords, sizeof key);
    return key;
  }
  static uint32_t HashOf(int64_t key) { return Mix(key) >> 32; }

  // A large table misses the TLB as well as the cache. Only the loads of a loop that does nothing
  // else wait for both together; prefetches that are spread among other work wait one by one.
  template <class T>
  static void Fetch(T* const* lines, int count) {
    for (int i = 0; i < count; ++i)
      static_cast<void>(*reinterpret_cast<const volatile char*>(lines[i]));
  }

 private:
  static constexpr int64_t kKeyWords = 2;  // A row's key stands just before it.

  size_t BytesOf(int64_t rows) const { return (rows + 1) * stride() * sizeof(float); }

  uint32_t Search(int64_t key, uint32_t hash) const {
    return index_.Find(hash, [&](uint32_t number) { return Key(number) == key; });
  }

  uint32_t Add(int64_t key, uint32_t hash) {
    const uint32_t number = free_.empty() ? used_ + 1 : free_.back();
    index_.Insert(hash, number);
    free_.empty() ? void(++used_) : free_.pop_back();
    std::memcpy(Row(number) - kKeyWords, &key, sizeof key);
    __builtin_prefetch(Row(number) + 64, 1);  // For the rows to come.
    return number;
  }

  int64_t words_;
  Pages arena_;  // Row 0 stays blank, and answers for absent keys.
  FlatIndex index_;
  int64_t used_ = 0, reserved_ = 0;
  std::vector<uint32_t> free_;
  // What the last call found, and for which keys. A push follows a pull of its keys.
  std::vector<uint32_t> recent_;
  std::vector<int64_t> recent_keys_;
};

template <class Keeps>
void FlatStore::KeepOnly(const Keeps& keeps) {
  const int64_t before = std::exchange(used_, 0);
  for (int64_t number = 1; number <= before; ++number) {
    if (!keeps(Row(number)) || ++used_ == number) continue;
    CopyFloats(Row(number) - kKeyWords, stride(), Row(used_) - kKeyWords);
  }
  std::fill(Row(used_ + 1) - kKeyWords, Row(before + 1) - kKeyWords, 0.f);
  recent_.clear();
  index_.Empty();
  for (int64_t number = 1; number <= used_; ++number) {
    __builtin_prefetch(index_.Home(HashOf(Key(std::min(number + 16, used_)))));
    index_.Insert(HashOf(Key(number)), number);
  }
}

// A key costs two cache misses, its bucket and then its row. Both are fetched ahead, in bursts.
template <bool kInserts, class StoreOf, class Found>
void FlatStore::Look(Span<const int64_t> keys, const StoreOf& store_of, const Found& found) {
  FlatStore* stores[kBurst];
  uint32_t hashes[kBurst], guesses[kBurst];
  const void* lines[kBurst];
  for (int64_t start = 0; start < keys.size(); start += kBurst) {
    const int size = std::min<int64_t>(kBurst, keys.size() - start);
    for (int i = 0; i < size; ++i) {
      stores[i] = store_of(keys[start + i]);
      hashes[i] = HashOf(keys[start + i]);
    }
    for (int i = 0; i < size; ++i) lines[i] = stores[i]->index_.Home(hashes[i]);
    Fetch(lines, size);
    for (int i = 0; i < size; ++i) {
      const FlatIndex::Guess guess = FlatIndex::GuessAt(lines[i], hashes[i]);
      const void* either[] = {stores[i]->Row(guess.row) - kKeyWords, guess.next};
      lines[i] = either[(guesses[i] = guess.row) == FlatIndex::kNone];
    }
    Fetch(lines, size);
    for (int i = 0; i < size; ++i) {
      FlatStore& store = *stores[i];
      const int64_t key = keys[start + i];
      uint32_t number = guesses[i];
      if (number == FlatIndex::kNone || store.Key(number) != key) {
        number = store.Search(key, hashes[i]);
        if (kInserts && number == FlatIndex::kNone) number = store.Add(key, hashes[i]);
      }
      found(start + i, store, number);
    }
  }
}

}  // namespace zoo
