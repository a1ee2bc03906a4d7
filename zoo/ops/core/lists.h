// The offsets of a sample table's id lists, and gathering rows of them.
#pragma once

#include <algorithm>
#include <memory>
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

// The least and the greatest of some values.
std::pair<int32_t, int32_t> Bounds(Span<const int32_t> values);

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
    const int64_t rows = rising_.size();
    for (size_t feature = 0; feature < firsts_.size(); ++feature) {
      const int32_t *offsets = &offsets_[feature * rows], *starts = &starts_[feature * rows];
      T* to = taken + offsets[0];
      if (firsts_[feature] >= 0) {
        for (const Place one : rising_) to[one.at] = source[firsts_[feature] + one.row];
        continue;
      }
      for (int64_t i = 0; i < rows; ++i) {
        __builtin_prefetch(source + starts[std::min(i + kLookAhead, rows - 1)]);
        const T* from = source + starts[i];
        for (int32_t left = offsets[i + 1] - offsets[i]; left > 0; --left) *to++ = *from++;
      }
    }
  }

 private:
  static constexpr int kLookAhead = 32;
  struct Place {
    int32_t row, at;
  };

  Span<int32_t> offsets_;
  std::unique_ptr<int32_t[]> starts_;  // Of each list in the source, or else:
  std::vector<int64_t> firsts_;        // of a feature with one id in every row; -1 for the others.
  std::vector<Place> rising_;          // Roughly: in that order, memory is read faster.
};

}  // namespace zoo
