// Dense layers whose input is never put together: it is read straight from the pulled rows.
#pragma once

#include <string>
#include <vector>

#include "zoo/ops/core/lists.h"
#include "zoo/ops/core/simd.h"

namespace zoo {

enum class Activation { kLinear, kRelu, kSigmoid, kTanh };
Activation ActivationNamed(const std::string& name);

struct Matrix {
  const float* row(int64_t number) const { return data + number * width; }

  const float* data;
  int64_t rows, width;
};

// Some columns of the tower's input. There, each sample has the sum of some rows of a matrix.
struct TowerField {
  int32_t Begin(int64_t sample) const { return offsets ? offsets[sample] : sample; }
  int32_t Row(int32_t term) const { return index ? index[term] : term; }

  int matrix;
  const int32_t* offsets;  // Each sample's first term. If null, sample s has the term s alone.
  const int32_t* index;    // Each term's row. If null, term t has the row t.
  const int32_t* columns;  // For each column of the matrix, its row of the first kernel.
};

struct DenseLayer {
  Matrix kernel;
  Span<const float> bias;
  Span<const float> mask;  // Dropout's factors, [samples, units], or empty.
};

struct TowerGradients {
  std::vector<float*> matrices;  // Null for one that needs none.
  std::vector<float*> kernels, biases;
};

// Most ids of a batch are repeats, and so are users. So the first layer, which is most of the work,
// multiplies each distinct row once. The other layers take a tile of samples at a time, which stays
// in the CPU's cache. No sum depends on the number of threads.
class Tower {
 public:
  // The fields' offsets must have been checked.
  Tower(int64_t samples, std::vector<Matrix> matrices, std::vector<TowerField> fields,
        std::vector<DenseLayer> layers, Activation activation);

  // Floats that Forward keeps for Backward: every layer's outputs.
  int64_t kept_size() const { return samples_ * starts_.back(); }

  // `outputs` is [samples, the last layer's units].
  void Forward(float* outputs, float* kept, const ParallelFor& parallel) const;
  void Backward(const float* kept, const float* output_gradient, const TowerGradients& gradients,
                const ParallelFor& parallel) const;

 private:
  class ForwardPass;
  class BackwardPass;

  // The rows that a field uses.
  struct Distinct {
    std::vector<int32_t> rows;    // Rising.
    std::vector<int32_t> places;  // For each term of the field, where its row stands in `rows`.
  };
  Distinct DistinctOf(const TowerField& field) const;

  int depth() const { return layers_.size(); }
  // A layer's units, padded to whole vectors.
  int64_t Units(int layer) const { return starts_[layer + 1] - starts_[layer]; }
  int64_t KeptAt(int layer, int64_t sample) const {
    return samples_ * starts_[layer] + sample * Units(layer);
  }
  const Matrix& MatrixOf(const TowerField& field) const { return matrices_[field.matrix]; }

  int64_t samples_;
  std::vector<Matrix> matrices_;
  std::vector<TowerField> fields_;
  std::vector<DenseLayer> layers_;
  Activation activation_;
  std::vector<int64_t> starts_{0};
};

}  // namespace zoo
