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

// A matrix of any 4-byte words, and room for some of its rows.
struct Column {
  const float* source;
  int64_t rows, width;
  float* taken;
};
void TakeColumns(const std::vector<Column>& columns, Span<const int32_t> rows,
                 const ParallelFor& parallel);

// Chosen rows of Lists. It checks only the offsets that it reads, as the source may be far larger.
class TakenLists {
 public:
  struct Output {
    int64_t* ids;
    int32_t* offsets;  // features * rows.size() + 1
    float* weights;
  };

  // The `single` features have at most one id in a row; where none is missing, their offsets need
  // not be read.
  TakenLists(const Lists& source, Span<const int32_t> rows, const std::vector<int>& single,
             const ParallelFor& parallel);

  // How many there are to Write.
  int64_t values() const { return values_; }
  // `weights` may be empty.
  void Write(const int64_t* ids, Span<const float> weights, const Output& to,
             const ParallelFor& parallel) const;

 private:
  struct Place {
    int32_t row, at;
  };
  struct Extent {
    int32_t begin, end;
  };
  struct Feature {
    int64_t first = -1;           // In the source, if it has one id in every row; and else
    std::vector<Extent> extents;  // each list's place there.
    int64_t start = 0, size = 0;  // Among the taken values.
  };

  template <class T>
  void Gather(const Feature& feature, const T* source, T* taken) const;

  std::vector<Place> rising_;  // Roughly: in that order, memory is read faster.
  std::vector<Feature> features_;
  int64_t values_ = 0;
};

}  // namespace zoo
