// Dice in training: y = x (slope + gate (1 - slope)), with gate = sigmoid((x - mean) / deviation),
// where the mean and the deviation are a column's over the batch.
#pragma once

#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

class BatchDice {
 public:
  // `inputs` is [rows, slopes.size()], as are the gates, the outputs and their gradients.
  BatchDice(Span<const float> inputs, Span<const float> slopes, float epsilon);

  void Forward(float* outputs, float* gates, float* means, float* variances) const;
  void Backward(const float* gates, const float* means, const float* variances,
                const float* upstream, float* input_gradient, float* slope_gradient) const;

 private:
  template <class Term>
  std::vector<float> ColumnMeans(Term term) const;
  template <class Value>
  void Fill(float* matrix, Value value) const;
  std::vector<float> InverseDeviations(const float* variances) const;

  Span<const float> inputs_, slopes_;
  float epsilon_;
};

}  // namespace zoo
