// Each row's sum of embeddings over all its features, as the wide and FM terms need it.
#pragma once

#include <vector>

#include "zoo/ops/core/lists.h"
#include "zoo/ops/core/reach.h"

namespace zoo {

class AddUp {
 public:
  AddUp(const float* table, int64_t table_rows, int64_t dim, int64_t rows);

  // `index` points each value of `lists` into the table. `weights` is parallel to it, or empty.
  void Add(const Lists& lists, Span<const int32_t> index, Span<const float> weights);

  // `sums` and `squares`, the sum of the terms' squares, are [rows, dim]. The latter may be null.
  void Forward(float* sums, float* squares, const ParallelFor& parallel) const;
  // The result does not depend on the number of threads.
  void Backward(const float* of_sums, const float* of_squares, float* of_table,
                const ParallelFor& parallel) const;

 private:
  struct Feature {
    const int32_t* offsets;  // Null if each row has one term.
    const int32_t* index;
    const float* weights;
  };

  template <class Visit>
  static void ForEachTerm(const Feature& feature, int64_t begin, int64_t end, const Visit& visit);

  const float* table_;
  int64_t table_rows_, dim_, rows_;
  std::vector<Feature> features_;
  std::vector<Reach> reaches_;
};

}  // namespace zoo
