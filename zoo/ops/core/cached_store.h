// A Store on a hash table that can only copy rows in and out, as TFRA's does.
#pragma once

#include <memory>
#include <vector>

#include "zoo/ops/core/key_filter.h"
#include "zoo/ops/core/key_index.h"
#include "zoo/ops/core/pages.h"
#include "zoo/ops/core/store.h"

namespace zoo {

class HashTable {
 public:
  virtual ~HashTable() = default;

  // `rows` is [keys, words]. An absent key reads as zeros.
  virtual void Read(Span<const int64_t> keys, float* rows) = 0;
  virtual void Write(Span<const int64_t> keys, const float* rows) = 0;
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
  int64_t size() const override { return table_->size() + unwritten_; }

  // The hash table, brought up to date.
  HashTable& Flushed();
  // Takes all of its keys, to rid the filter of the erased ones once those are many.
  void Refilter(Span<const int64_t> keys);

 private:
  struct Use {
    bool absent = false;   // From the hash table.
    bool changed = false;  // Newer than the hash table's row.
    bool again = false;    // Found again since it was read, or since the last eviction.
  };

  float* Row(int64_t slot) const { return rows_.as<float>() + slot * words_; }
  // Fills `loaded_`. Returns the first slot that it had to read.
  int32_t Load(Span<const int64_t> keys);
  void ReadFrom(int32_t first_slot);
  void Evict();
  void WriteBack(std::vector<int32_t> slots);

  std::unique_ptr<HashTable> table_;
  const int64_t words_;
  int64_t capacity_;
  KeyFilter written_;
  KeyIndex index_;  // Key -> slot.
  Pages rows_;
  std::vector<Use> uses_;
  std::vector<int32_t> loaded_;  // The slots of the last keys asked for.
  int64_t unwritten_ = 0, erased_ = 0;
};

}  // namespace zoo
