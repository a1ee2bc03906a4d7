// Turns each list of embedding rows into one fixed-size vector, and sends gradients back.
#pragma once

#include <string>
#include <vector>

#include "zoo/ops/core/lists.h"
#include "zoo/ops/core/reach.h"

namespace zoo {

struct Combiner {
  enum Kind { kSum, kMean, kSqrtN, kConcat };
  static Combiner Named(const std::string& name, int length);

  Kind kind;
  int length;  // Rows in the output: 1, or the fixed length of a concatenation.
};

class Pooler {
 public:
  // `index` points each value of `lists` at one of `table_rows` rows of `dim` floats.
  // `weights` is parallel to it, or empty.
  Pooler(const Lists& lists, Span<const int32_t> index, Span<const float> weights,
         Span<const Combiner> combiners, int64_t table_rows, int64_t dim);

  // Floats in one output row: the features side by side.
  int64_t width() const { return columns_.back(); }

  void Forward(const float* table, float* pooled, const ParallelFor& parallel) const;
  // The sums do not depend on the number of threads.
  void Backward(const float* pooled_gradient, float* table_gradient,
                const ParallelFor& parallel) const;

 private:
  float Scale(Combiner::Kind kind, int32_t begin, int32_t end) const;
  template <class Visit>
  void ForEachTerm(int feature, int64_t row, const Visit& visit) const;

  Lists lists_;
  Span<const int32_t> index_;
  Span<const float> weights_;
  Span<const Combiner> combiners_;
  int64_t table_rows_, dim_;
  std::vector<int64_t> columns_{0};
  std::vector<Reach> reaches_;  // One per feature that has values.
};

}  // namespace zoo
