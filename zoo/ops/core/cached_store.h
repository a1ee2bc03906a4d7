// A Store on a hash table that can only copy rows in and out, as TFRA's does.
#pragma once

#include <memory>
#include <vector>

#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/core/key_filter.h"

namespace zoo {

class HashTable {
 public:
  virtual ~HashTable() = default;

  // Each key has a row. An absent key reads as zeros.
  virtual void Read(Span<const int64_t> keys, float* const* rows) = 0;
  virtual void Write(Span<const int64_t> keys, const float* const* rows) = 0;
  virtual void Erase(Span<const int64_t> keys) = 0;
  virtual void Clear() = 0;
  virtual int64_t size() const = 0;
};

// Probing such a table costs several cache misses that cannot be prefetched. So the rows in use
// stay in a small write-back cache: a rare id costs one read and one write, a frequent id none.
// A filter of the written keys spares a new id the read as well, so `table` must start empty.
class CachedStore : public Store {
 public:
  static constexpr int64_t kCacheBytes = 2 << 20, kFewestRows = 2048;
  // From there the cache grows with the table, up to a quarter of its rows or this size.
  static constexpr int64_t kShareOfTable = 4, kMostCacheBytes = 16 << 20;

  CachedStore(std::unique_ptr<HashTable> table, int words);

  void Find(Span<const int64_t> keys, const float** rows) override;
  void Open(Span<const int64_t> keys, float** rows) override;
  void Erase(Span<const int64_t> keys) override;
  void Clear() override;
  int64_t size() const override { return stored_ + unwritten_; }

  // Gives an empty store's cache room for so many rows, or without `all` up to the usual size.
  void Reserve(int64_t rows, bool all);
  Span<char> reserved() const { return cache_.reserved(); }
  // Takes an empty hash table in exchange for its own, if that is empty too.
  void SwapIfUnused(std::unique_ptr<HashTable>& table) {
    if (stored_ == 0) table_.swap(table);
  }

  // The cache, if it holds every row and has room for more; else null. Whoever opens rows in it
  // must call NoteChange for each, and before that NoteNew for a blank one.
  FlatStore* Whole() { return is_whole_ && cache_.size() < capacity_ ? &cache_ : nullptr; }
  void NoteNew(float* row) { UseOf(row) = {true, true}, ++unwritten_; }
  void NoteChange(float* row) const { UseOf(row).changed = true; }

  // The hash table, brought up to date.
  HashTable& Flushed();
  // Takes all of its keys, to rid the filter of the erased ones once those are many.
  void Refilter(Span<const int64_t> keys);

 private:
  // It follows each row in the cache, and starts as zeros.
  struct __attribute__((may_alias)) Use {
    bool loaded;
    bool absent;   // From the hash table.
    bool changed;  // Newer than the hash table's row.
    bool again;    // Found again since it was read, or since the last eviction.
  };

  Use& UseOf(float* row) const { return *reinterpret_cast<Use*>(row + words_); }
  int64_t CapacityFor(int64_t wanted) const;
  // Calls again(use) for the rows that were there already.
  template <class Again>
  void Load(Span<const int64_t> keys, float** rows, const Again& again);
  void Read(const std::vector<float*>& rows);
  void Evict();
  template <class Wanted>
  void WriteBack(const Wanted& is_wanted);

  std::unique_ptr<HashTable> table_;
  int64_t words_;
  int64_t capacity_;
  KeyFilter written_;
  FlatStore cache_;
  int64_t stored_ = 0;  // Asking the hash table is slow.
  int64_t unwritten_ = 0, erased_ = 0;
  bool is_whole_ = true;  // Until the first eviction.
};

}  // namespace zoo
