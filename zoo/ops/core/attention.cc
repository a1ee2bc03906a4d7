#include "zoo/ops/core/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>

#include "zoo/ops/core/simd.h"

namespace zoo {
namespace {

using simd::AddScaled, simd::At, simd::Dot, simd::ForVectors, simd::kLanes, simd::Product;
using simd::Buffer;

constexpr int64_t kMaxTasks = 256, kMinPairsPerTask = 1024;

Buffer Transposed(Span<const float> matrix, int64_t rows) {
  Buffer transposed(matrix.size());
  const int64_t columns = matrix.size() / rows;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) transposed[j * rows + i] = matrix[i * columns + j];
  }
  return transposed;
}

float* Room(Buffer& buffer, int64_t size) {
  if (int64_t(buffer.size()) < size) buffer.resize(size);
  return buffer.data();
}

}  // namespace

// Scores one sample's history at a time, in buffers that stay in the CPU's cache.
class Attention::Worker {
 public:
  Worker(const Attention& unit, float* kept)
      : unit(unit),
        in(unit.in_),
        widths(unit.widths_),
        depth(in.layers.size()),
        dim(widths[0]),
        kept(kept),
        sums(depth),
        outputs(depth),
        first_kernel(in.product_kernel.size()) {}

  // Points the members below at a sample. For PReLU its sums are kept, and else its outputs.
  void MoveTo(int64_t sample) {
    const int32_t* offset = &unit.offsets_[unit.row_of_[sample]];
    length = offset[1] - offset[0];
    keys = in.keys.data() + offset[0] * dim;
    query = in.queries.data() + sample * dim;
    const int64_t size = length * unit.kept_width_;
    float* own = kept ? kept + unit.pair_starts_[sample] * unit.kept_width_ : Room(own_, size);
    float* activated = unit.options_.prelu ? Room(activated_, size) : own;
    for (int64_t l = 0, at = 0; l < depth; at += length * widths[++l]) {
      sums[l] = own + at, outputs[l] = activated + at;
    }
  }

  template <int kWide>
  void RunLayers(int64_t sample) {
    // k Wk + (q * k) Wp = k (Wk + diag(q) Wp): one product serves both terms.
    for (int64_t d = 0; d < dim; ++d) {
      const int64_t row = d * widths[1];
      const float *of_key = &in.layers[0].kernel[row], *of_product = &in.product_kernel[row];
      ForVectors<kWide>(widths[1], [=, to = &first_kernel[row], q = query[d]](int64_t i, auto n) {
        At<n>(to + i) = At<n>(of_key + i) + q * At<n>(of_product + i);
      });
    }
    for (int l = 0; l < depth; ++l) {
      const int64_t units = widths[l + 1];
      const float* kernel = l ? in.layers[l].kernel.data() : first_kernel.data();
      const float* bias = in.layers[l].bias.data() + (l ? 0 : sample * units);
      Product{{Inputs(l), widths[l], 1}, kernel, sums[l], length, widths[l], units, bias, 0}
          .Run<kWide>();
      Activate<kWide>(l);
    }
  }

  template <int kWide>
  void Activate(int layer) const {
    const int64_t units = widths[layer + 1], size = length * units;
    const float *from = sums[layer], *slopes = in.layers[layer].slopes.data();
    float* to = outputs[layer];
    if (!unit.options_.prelu) {
      ForVectors<kWide>(
          size, [=](int64_t i, auto n) { At<n>(to + i) = simd::Sigmoid<n>(At<n>(from + i)); });
      return;
    }
    for (int64_t row = 0; row < size; row += units) {
      ForVectors<kWide>(units, [=](int64_t i, auto n) {
        const auto x = At<n>(from + row + i);
        At<n>(to + row + i) = x > 0 ? x : x * At<n>(slopes + i);
      });
    }
  }

  void Weigh() {
    weights.resize(length + kLanes, 0.f);
    simd::Dots(Inputs(depth), length, in.head.data(), widths[depth], weights.data());
    for (int64_t i = 0; i < length; ++i) weights[i] += unit.head_bias_;
    if (unit.options_.softmax) Softmax();
  }

  const float* Inputs(int layer) const { return layer ? outputs[layer - 1] : keys; }

  const Attention& unit;
  const AttentionTensors<const float>& in;
  const std::vector<int64_t>& widths;
  const int depth;
  const int64_t dim;
  float* const kept;

  int64_t length = 0;
  const float *keys = nullptr, *query = nullptr;
  std::vector<float*> sums, outputs;  // Of each layer, before and after its activation.
  Buffer first_kernel, weights;

 private:
  void Softmax() {
    float* own = weights.data();
    const float largest = *std::max_element(own, own + length);
    for (int64_t i = 0; i < length; i += kLanes) At(own + i) = simd::Exp(At(own + i) - largest);
    const float total = std::accumulate(own, own + length, 0.f);
    for (int64_t i = 0; i < length; ++i) own[i] /= total;
  }

  Buffer own_, activated_;
};

struct Attention::Transposes {
  explicit Transposes(const Attention& unit)
      : product(Transposed(unit.in_.product_kernel, unit.widths_[0])) {
    for (const auto& layer : unit.in_.layers)
      layers.push_back(Transposed(layer.kernel, unit.widths_[layers.size()]));
  }

  Buffer product;
  std::vector<Buffer> layers;
};

// Writes its samples' and histories' gradients in place, and sums those of the unit's weights.
class Attention::GradientWorker : Worker {
 public:
  GradientWorker(const Attention& unit, const float* kept, const Transposes& transposes,
                 const AttentionTensors<float>& gradients)
      : Worker(unit, const_cast<float*>(kept)),
        out_(gradients),
        transposed_(transposes),
        product_sum_(in.product_kernel.size(), 0.f),
        head_sum_(in.head.size(), 0.f) {
    for (int l = 0; l < depth; ++l) {
      kernel_sums_.emplace_back(in.layers[l].kernel.size(), 0.f);
      bias_sums_.emplace_back(widths[l + 1], 0.f);
      slope_sums_.emplace_back(widths[l + 1], 0.f);
    }
  }

  template <int kWide>
  void Add(int64_t sample, const float* upstream) {
    MoveTo(sample);
    if (length == 0) return;
    kept ? Prefetch(sums[0], length * unit.kept_width_) : RunLayers<kWide>(sample);
    for (int l = 0; l < depth && kept && unit.options_.prelu; ++l) Activate<kWide>(l);
    Weigh();
    float* key_gradient = out_.keys.data() + (keys - in.keys.data());
    ThroughWeights<kWide>(upstream, key_gradient);
    for (int l = depth - 1; l > 0; --l) {
      const int64_t inputs = widths[l], units = widths[l + 1];
      ThroughActivation<kWide>(l, bias_sums_[l].data());
      float *sum = kernel_sums_[l].data(), *below = Room(below_, length * inputs);
      Product{{flow_.data(), 1, units}, Inputs(l), sum, units, length, inputs, sum, inputs}
          .Run<kWide>();
      Product{{flow_.data(), units, 1}, transposed_.layers[l].data(), below, length, units, inputs}
          .Run<kWide>();
      std::swap(flow_, below_);
    }
    ThroughActivation<kWide>(0, out_.layers[0].bias.data() + sample * widths[1]);
    ThroughFirstKernel<kWide>(out_.queries.data() + sample * dim, key_gradient);
  }

  template <int kWide>
  void Absorb(const GradientWorker& other) {
    const auto add = [](Buffer& to, const Buffer& from) {
      AddScaled<kWide>(to.data(), from.data(), 1, from.size());
    };
    add(product_sum_, other.product_sum_), add(head_sum_, other.head_sum_);
    for (int l = 0; l < depth; ++l) {
      add(kernel_sums_[l], other.kernel_sums_[l]), add(bias_sums_[l], other.bias_sums_[l]);
      add(slope_sums_[l], other.slope_sums_[l]);
    }
    head_bias_sum_ += other.head_bias_sum_;
  }

  float Commit() const {
    const auto copy = [](const Buffer& from, Span<float> to) {
      std::copy(from.begin(), from.end(), to.begin());
    };
    copy(product_sum_, out_.product_kernel), copy(head_sum_, out_.head);
    for (int l = 0; l < depth; ++l) {
      copy(l ? Transposed(kernel_sums_[l], widths[l + 1]) : kernel_sums_[l], out_.layers[l].kernel);
      copy(slope_sums_[l], out_.layers[l].slopes);
      if (l) copy(bias_sums_[l], out_.layers[l].bias);
    }
    return head_bias_sum_;
  }

 private:
  // From the pooled vector back to the last layer's outputs.
  template <int kWide>
  void ThroughWeights(const float* upstream, float* key_gradient) {
    const int64_t units = widths[depth];
    float *scores = Room(below_, length + kLanes), *flow = Room(flow_, length * units),
          expected = 0;
    simd::Dots(keys, length, upstream, dim, scores);
    for (int64_t i = 0; i < length; ++i) {
      expected += weights[i] * scores[i];
      AddScaled<kWide>(key_gradient + i * dim, upstream, weights[i], dim);
    }
    for (int64_t i = 0; i < length; ++i) {
      if (unit.options_.softmax) scores[i] = weights[i] * (scores[i] - expected);
      head_bias_sum_ += scores[i];
    }
    ForVectors<kWide>(units, [&, last = Inputs(depth), items = length](int64_t j, auto n) {
      const auto head = At<n>(&in.head[j]);
      auto sum = At<n>(&head_sum_[j]);
      for (int64_t i = 0; i < items; ++i) {
        sum += scores[i] * At<n>(last + i * units + j);
        At<n>(flow + i * units + j) = scores[i] * head;
      }
      At<n>(&head_sum_[j]) = sum;
    });
  }

  template <int kWide>
  void ThroughActivation(int layer, float* bias_sum) {
    const int64_t units = widths[layer + 1], size = length * units;
    const bool prelu = unit.options_.prelu;
    const float* values = sums[layer];
    float* flow = flow_.data();
    ForVectors<kWide>(units, [&](int64_t j, auto n) {
      const auto slope = At<n>(&in.layers[layer].slopes[j]);
      typename simd::Of<n>::Floats of_bias = {}, of_slope = {};
      for (int64_t i = j; i < size; i += units) {
        const auto x = At<n>(values + i), gradient = At<n>(flow + i);
        if (prelu) of_slope += x > 0 ? 0 : x * gradient;
        of_bias += At<n>(flow + i) =
            prelu ? (x > 0 ? gradient : gradient * slope) : gradient * x * (1 - x);
      }
      At<n>(bias_sum + j) += of_bias;
      At<n>(&slope_sums_[layer][j]) += of_slope;
    });
  }

  template <int kWide>
  void ThroughFirstKernel(float* query_gradient, float* key_gradient) {
    const int64_t units = widths[1];
    float* matrix = first_kernel.data();  // Its forward value is not needed any more.
    Product{{keys, 1, dim}, flow_.data(), matrix, dim, length, units}.Run<kWide>();
    AddScaled<kWide>(kernel_sums_[0].data(), matrix, 1, dim * units);
    for (int64_t d = 0; d < dim; ++d) {
      query_gradient[d] = Dot(matrix + d * units, &in.product_kernel[d * units], units);
      AddScaled<kWide>(&product_sum_[d * units], matrix + d * units, query[d], units);
    }
    for (int64_t row = 0; row < units * dim; row += dim) {
      const float *of_key = &transposed_.layers[0][row], *of_product = &transposed_.product[row];
      ForVectors<kWide>(dim, [=, q = query](int64_t d, auto n) {
        At<n>(matrix + row + d) = At<n>(of_key + d) + At<n>(q + d) * At<n>(of_product + d);
      });
    }
    Product{{flow_.data(), units, 1}, matrix, key_gradient, length, units, dim, key_gradient, dim}
        .Run<kWide>();
  }

  const AttentionTensors<float>& out_;
  const Transposes& transposed_;
  Buffer product_sum_, head_sum_;
  std::vector<Buffer> kernel_sums_, bias_sums_, slope_sums_;  // Later kernels' are transposed.
  float head_bias_sum_ = 0;
  Buffer flow_, below_;  // The gradient at the current layer, and room for the next one's.
};

Attention::Attention(AttentionTensors<const float> inputs, int64_t dim, const Lists& histories,
                     Span<const int32_t> row_of, float head_bias, Options options)
    : in_(std::move(inputs)),
      widths_{dim},
      offsets_(histories.Checked().offsets),
      row_of_(row_of),
      head_bias_(head_bias),
      options_(options) {
  bool fits = !in_.layers.empty() && in_.queries.size() == row_of.size() * dim &&
              in_.keys.size() == histories.values * dim &&
              in_.product_kernel.size() == in_.layers[0].kernel.size();
  for (const auto& layer : in_.layers) {
    const int64_t units = layer.slopes.size(), biases = widths_.size() == 1 ? row_of.size() : 1;
    fits &= layer.kernel.size() == widths_.back() * units && layer.bias.size() == biases * units;
    widths_.push_back(units), kept_width_ += units;
  }
  for (int64_t width : widths_) fits &= width > 0 && width % kLanes == 0;
  Require(fits && in_.head.size() == widths_.back(), "the attention's tensors do not fit together");
  for (int32_t row : row_of) {
    Require(row >= 0 && row < histories.rows, "there is no history ", row);
    pair_starts_.push_back(pairs() + offsets_[row + 1] - offsets_[row]);
  }
  Require(pairs() <= std::numeric_limits<int32_t>::max(), "the batch's histories are too long");
}

std::vector<std::vector<int32_t>> Attention::Tasks(bool whole_rows) const {
  std::vector<int32_t> samples(row_of_.size());
  std::iota(samples.begin(), samples.end(), 0);
  std::stable_sort(samples.begin(), samples.end(),
                   [&](int32_t a, int32_t b) { return row_of_[a] < row_of_[b]; });
  const int64_t share = std::max(pairs() / kMaxTasks, kMinPairsPerTask);
  std::vector<std::vector<int32_t>> tasks(1);
  int64_t work = 0;
  for (int32_t sample : samples) {
    if (work >= share && !(whole_rows && row_of_[tasks.back().back()] == row_of_[sample])) {
      tasks.emplace_back(), work = 0;
    }
    tasks.back().push_back(sample);
    work += pair_starts_[sample + 1] - pair_starts_[sample];
  }
  return tasks;
}

void Attention::Forward(float* pooled, float* weights, float* kept,
                        const ParallelFor& parallel) const {
  const auto tasks = Tasks(false);
  const int64_t dim = widths_[0];
  parallel(tasks.size(), [&](int64_t task) {
    Worker worker(*this, kept);
    simd::Widest([&](auto lanes) {
      for (int32_t sample : tasks[task]) {
        worker.MoveTo(sample);
        if (worker.length) worker.RunLayers<lanes>(sample), worker.Weigh();
        std::fill_n(pooled + sample * dim, dim, 0.f);
        for (int64_t i = 0; i < worker.length; ++i) {
          AddScaled<lanes>(pooled + sample * dim, worker.keys + i * dim, worker.weights[i], dim);
          weights[pair_starts_[sample] + i] = worker.weights[i];
        }
      }
    });
  });
}

float Attention::Backward(const float* kept, const float* pooled_gradient,
                          const AttentionTensors<float>& gradients,
                          const ParallelFor& parallel) const {
  for (const Span<float> one : {gradients.queries, gradients.keys, gradients.layers[0].bias})
    std::fill(one.begin(), one.end(), 0.f);
  const auto tasks = Tasks(true);
  const Transposes transposes(*this);
  std::vector<std::unique_ptr<GradientWorker>> workers(tasks.size());
  parallel(tasks.size(), [&](int64_t task) {
    workers[task] = std::make_unique<GradientWorker>(*this, kept, transposes, gradients);
    simd::Widest([&](auto lanes) {
      for (int32_t sample : tasks[task])
        workers[task]->Add<lanes>(sample, pooled_gradient + sample * widths_[0]);
    });
  });
  simd::Widest([&](auto lanes) {
    for (size_t i = 1; i < workers.size(); ++i) workers[0]->Absorb<lanes>(*workers[i]);
  });
  return workers[0]->Commit();
}

}  // namespace zoo
