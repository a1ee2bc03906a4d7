// A Store whose rows stand side by side in order of arrival, and are changed where they stand.
#pragma once

#include <vector>

#include "zoo/ops/core/flat_index.h"
#include "zoo/ops/core/store.h"

namespace zoo {

// Frequent ids arrive early, so their rows are neighbours and stay in the CPU's caches.
class FlatStore : public Store {
 public:
  explicit FlatStore(int words) : words_(words) { Clear(); }

  void Find(Span<const int64_t> keys, const float** rows) override;
  void Open(Span<const int64_t> keys, float** rows) override;
  void Erase(Span<const int64_t> keys) override;
  void Clear() override;
  int64_t size() const override { return used_ - free_.size(); }

  // Copies out every key and row.
  void Export(int64_t* keys, float* rows) const;

  // Like Open, by number. While nothing is erased, rows are numbered 1 to size() as they arrive.
  void OpenNumbered(Span<const int64_t> keys, uint32_t* numbers);
  float* Row(uint32_t number) const {
    return arena_.as<float>() + number * (kKeyWords + words_) + kKeyWords;
  }
  int64_t Key(uint32_t number) const {
    int64_t key;
    std::memcpy(&key, Row(number) - kKeyWords, sizeof key);
    return key;
  }

 private:
  static constexpr int64_t kKeyWords = 2;  // A row's key stands just before it.

  template <bool kInserts>
  void Look(Span<const int64_t> keys, uint32_t* numbers);
  uint32_t Search(int64_t key, uint32_t hash) const;
  uint32_t Add(int64_t key, uint32_t hash);
  void Reserve(int64_t rows);

  const int64_t words_;
  FlatIndex index_;
  Pages arena_;  // Row 0 stays blank, and answers for absent keys.
  int64_t used_ = 0;
  std::vector<uint32_t> free_;
};

}  // namespace zoo
