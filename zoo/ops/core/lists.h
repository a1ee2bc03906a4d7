// The offsets of a sample table's id lists, and gathering rows of them.
#pragma once

#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

// One list per feature and row, feature by feature.
struct Lists {
  // Checks the number of offsets, not their values.
  Lists(Span<const int32_t> offsets, int64_t features, int64_t rows, int64_t values);

  // Checks every offset, so that a loop over all the lists need not.
  const Lists& Checked() const;
  // The rows + 1 offsets of one feature.
  const int32_t* of(int64_t feature) const { return offsets.data() + feature * rows; }
  // Whether each of a feature's lists has exactly one value, so that a loop needs no offsets.
  bool IsSingle(int64_t feature) const;

  Span<const int32_t> offsets;
  int64_t features, rows, values;
};

// Chosen rows of Lists. It checks only the offsets that it reads, as the source may be far larger.
class TakenLists {
 public:
  // Fills `offsets`, which has features * rows.size() + 1 elements. The `single` features have at
  // most one id in a row; where none is missing, their offsets need not be read.
  TakenLists(const Lists& source, Span<const int32_t> rows, Span<int32_t> offsets,
             const std::vector<int>& single = {});

  int64_t values() const { return offsets_[offsets_.size() - 1]; }

  template <class T>
  void Gather(const T* source, T* taken) const {
    const int64_t lists = starts_.size();
    for (int64_t list = 0; list < lists; ++list) {
      if (list + kLookAhead < lists) __builtin_prefetch(source + starts_[list + kLookAhead]);
      const T* from = source + starts_[list];
      for (int32_t left = offsets_[list + 1] - offsets_[list]; left > 0; --left) *taken++ = *from++;
    }
  }

 private:
  static constexpr int kLookAhead = 32;
  Span<int32_t> offsets_;
  std::vector<int32_t> starts_;
};

}  // namespace zoo
