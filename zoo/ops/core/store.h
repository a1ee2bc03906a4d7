// Where one partition of a Table keeps its rows.
#pragma once

#include <algorithm>
#include <cstring>

#include "zoo/ops/core/base.h"

namespace zoo {

// A row is this header, then each part's weights and optimizer state.
struct RowHeader {
  uint32_t vocabulary;
  uint32_t count;  // Samples that held the key; 0 only in the blank row of an absent key.
  uint32_t last_step;
};

constexpr int kHeaderWords = sizeof(RowHeader) / sizeof(float);

inline RowHeader HeaderOf(const float* row) {
  RowHeader header;
  std::memcpy(&header, row, sizeof header);
  return header;
}

inline bool IsBlank(const float* row) { return HeaderOf(row).count == 0; }

inline void CountUse(float* row, int32_t vocabulary, int32_t count, int64_t step) {
  const uint64_t total = std::max<int64_t>(int64_t{HeaderOf(row).count} + std::max(count, 0), 1);
  const uint32_t words[] = {uint32_t(vocabulary), uint32_t(std::min<uint64_t>(total, UINT32_MAX)),
                            uint32_t(step)};
  // Word by word: a wider copy would wait for these to reach memory.
  for (int i = 0; i < kHeaderWords; ++i) std::memcpy(row + i, &words[i], sizeof(uint32_t));
}

// The Table holds the partition's lock around every call. Row pointers last until the next call.
class Store {
 public:
  virtual ~Store() = default;

  // Points at each key's row. An absent key gets a row of zeros, and is not inserted.
  virtual void Find(Span<const int64_t> keys, const float** rows) = 0;
  // Like Find, but inserts. Keys may repeat. The caller changes the rows in place, and leaves none
  // of them blank.
  virtual void Open(Span<const int64_t> keys, float** rows) = 0;
  // Passes over absent keys.
  virtual void Erase(Span<const int64_t> keys) = 0;

  virtual void Clear() = 0;
  virtual int64_t size() const = 0;
};

}  // namespace zoo
