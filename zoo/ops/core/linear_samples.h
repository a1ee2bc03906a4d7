// A batch as a linear model sees it: each sample is a sum of weights, each times a value.
#pragma once

#include <vector>

#include "zoo/ops/core/lists.h"

namespace zoo {

// Parallel arrays, with an entry for each term of some rows.
class Terms {
 public:
  int64_t size() const { return size_; }
  void Clear() { size_ = 0; }

  // Returns where the new entries start. The arrays may be longer than size().
  int64_t Extend(int64_t count) {
    if ((size_ += count) > int64_t(keys.size())) {
      keys.resize(2 * size_), values.resize(2 * size_), vocabularies.resize(2 * size_);
    }
    return size_ - count;
  }

  std::vector<int64_t> keys;
  std::vector<float> values;
  std::vector<int32_t> vocabularies;

 private:
  int64_t size_ = 0;
};

// Some features of one sample table.
struct LinearPart {
  void Check(int64_t samples) const;
  int64_t RowOf(int64_t sample) const { return row_of.empty() ? sample : row_of[sample]; }

  int64_t TermsOf(int64_t row) const {
    int64_t terms = 0;
    for (int64_t feature = 0; feature < lists.features; ++feature) {
      terms += lists.of(feature)[row + 1] - lists.of(feature)[row];
    }
    return terms;
  }

  void AppendRow(int64_t row, Terms& terms) const {
    for (int64_t feature = 0; feature < lists.features; ++feature) {
      const int32_t* bounds = lists.of(feature) + row;
      const int32_t begin = bounds[0], count = bounds[1] - begin;
      const int64_t at = terms.Extend(count), salt = salts[feature];
      int64_t* keys = terms.keys.data() + at;
      float* own_values = terms.values.data() + at;
      int32_t *own_vocabularies = terms.vocabularies.data() + at,
              vocabulary = vocabularies[feature];
      for (int32_t i = 0; i < count; ++i) {
        keys[i] = ids[begin + i] ^ salt;
        own_values[i] = values.empty() ? 1 : values[begin + i];
        own_vocabularies[i] = vocabulary;
      }
    }
  }

  Lists lists;
  const int64_t* ids;
  Span<const float> values;    // Parallel to `ids`, or empty if all are 1.
  Span<const int32_t> row_of;  // Empty for the main table.
  const int64_t* salts;        // This and the next are by feature.
  const int32_t* vocabularies;
};

struct LinearSamples {
  int64_t size() const { return labels.size(); }
  int64_t stored_terms() const {
    int64_t terms = 0;
    for (const LinearPart& part : parts) terms += part.lists.values;
    return terms;
  }

  std::vector<LinearPart> parts;
  Span<const float> labels, weights;
};

inline void LinearPart::Check(int64_t samples) const {
  lists.Checked();
  Require(values.empty() || values.size() == lists.values, "the values do not fit the ids");
  Require((row_of.empty() ? lists.rows : row_of.size()) == samples, "each sample needs a row");
  for (int32_t row : row_of) Require(row >= 0 && row < lists.rows, "there is no row ", row);
}

}  // namespace zoo
