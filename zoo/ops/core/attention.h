// DIN's local activation unit over ragged, shared histories. zoo/ops/attention.py has the formulas.
#pragma once

#include <vector>

#include "zoo/ops/core/lists.h"

namespace zoo {

// The op's differentiable inputs, or their gradients. All widths are multiples of 8.
template <class Float>
struct AttentionTensors {
  struct Layer {
    Span<Float> kernel;  // [inputs, units]; in the first layer, the key's part.
    Span<Float> bias;    // [units]; in the first layer [samples, units], with the query's part.
    Span<Float> slopes;  // [units], for PReLU.
  };

  Span<Float> queries;         // [samples, dim]
  Span<Float> keys;            // [items, dim]
  Span<Float> product_kernel;  // [dim, first layer's units]
  Span<Float> head;            // [last layer's units]
  std::vector<Layer> layers;
};

class Attention {
 public:
  struct Options {
    bool prelu, softmax;
  };

  // Sample s has the history `row_of[s]`, whose keys are those that `histories` says.
  Attention(AttentionTensors<const float> inputs, int64_t dim, const Lists& histories,
            Span<const int32_t> row_of, float head_bias, Options options);

  // Of a sample and an item in its history.
  int64_t pairs() const { return pair_starts_.back(); }

  // Floats that Forward can keep for Backward: every layer's activations.
  int64_t kept_size() const { return pairs() * kept_width_; }

  // `pooled` is [samples, dim], and `weights` [pairs]. `kept` may be null.
  void Forward(float* pooled, float* weights, float* kept, const ParallelFor& parallel) const;
  // Without `kept`, it works the activations out again. Returns the gradient of the head's bias.
  // The sums do not depend on the number of threads.
  float Backward(const float* kept, const float* pooled_gradient,
                 const AttentionTensors<float>& gradients, const ParallelFor& parallel) const;

 private:
  class Worker;
  class GradientWorker;
  struct Transposes;

  // Samples in lists of about equal work. With `whole_rows`, no two lists share a history.
  std::vector<std::vector<int32_t>> Tasks(bool whole_rows) const;

  AttentionTensors<const float> in_;
  std::vector<int64_t> widths_;  // The keys', then each layer's.
  int64_t kept_width_ = 0;       // For each pair.
  Span<const int32_t> offsets_, row_of_;
  float head_bias_;
  Options options_;
  std::vector<int64_t> pair_starts_{0};
};

}  // namespace zoo
