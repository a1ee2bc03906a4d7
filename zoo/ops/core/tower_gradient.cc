#include <algorithm>
#include <numeric>

#include "zoo/ops/core/tower.h"

namespace zoo {
namespace {

using simd::At, simd::Buffer, simd::ForVectors, simd::Padded, simd::Product;

constexpr int64_t kTile = 64;  // Samples or rows.
constexpr int64_t kRowsPerTask = 256;
constexpr int64_t kMostPartialFloats = 4 << 20;

// Multiplies `flow` by the activation's slope, which follows from its output.
template <int kWide>
void ThroughActivation(Activation activation, const float* outputs, float* flow, int64_t size) {
  const auto each = [=](auto function) {
    ForVectors<kWide>(size, [=](int64_t i, auto n) {
      At<n>(flow + i) = function(At<n>(outputs + i), At<n>(flow + i));
    });
  };
  switch (activation) {
    case Activation::kLinear:
      return;
    case Activation::kRelu:
      return each([](auto y, auto gradient) { return y > 0 ? gradient : 0; });
    case Activation::kSigmoid:
      return each([](auto y, auto gradient) { return gradient * y * (1 - y); });
    case Activation::kTanh:
      return each([](auto y, auto gradient) { return gradient * (1 - y * y); });
  }
}

}  // namespace

// First the samples go back through the layers, down to the first layer's sums. Then each distinct
// row adds up its samples' gradients there, and goes through the first kernel once.
class Tower::BackwardPass {
 public:
  BackwardPass(const Tower& tower, const float* kept, const TowerGradients& gradients)
      : tower_(tower),
        kept_(kept),
        out_(gradients),
        units_(tower.Units(0)),
        transposed_(tower.depth()),
        uses_(tower.fields_.size()),
        first_flow_(tower.samples_ * units_) {}

  void Run(const float* output_gradient, const ParallelFor& parallel) {
    const int64_t depth = tower_.depth(), fields = uses_.size();
    parallel(depth - 1 + fields, [&](int64_t task) {
      if (task >= depth - 1) return FindUses(task - depth + 1);
      const Matrix& kernel = tower_.layers_[task + 1].kernel;
      transposed_[task + 1] = simd::PaddedTranspose(kernel.data, kernel.width, kernel.rows);
    });

    // Each task has sums of its own for all the later layers, so large ones get fewer tasks.
    int64_t floats = units_;
    for (int l = 1; l < depth; ++l) floats += transposed_[l].size();
    const int64_t tiles = CeilDiv(tower_.samples_, kTile);
    const int64_t tasks = std::max<int64_t>(kMostPartialFloats / floats, 8);
    const int64_t share = kTile * std::max<int64_t>(CeilDiv(tiles, tasks), 1);
    layer_sums_.resize(CeilDiv(tower_.samples_, share));
    parallel(layer_sums_.size(), [&](int64_t task) {
      const int64_t first = task * share, samples = std::min(share, tower_.samples_ - first);
      simd::Widest([&](auto lanes) {
        layer_sums_[task] = ThroughLayers<lanes>(first, samples, output_gradient);
      });
    });

    const std::vector<Stretch> stretches = Stretches();
    parallel(stretches.size(), [&](int64_t task) {
      simd::Widest([&](auto lanes) { ThroughRows<lanes>(stretches[task]); });
    });
    parallel(depth + fields, [&](int64_t task) {
      simd::Widest([&](auto lanes) {
        task < depth ? CommitLayer<lanes>(task) : CommitField<lanes>(task - depth);
      });
    });
  }

 private:
  struct Uses {                    // Of a field's rows.
    std::vector<int32_t> rows;     // Rising.
    std::vector<int32_t> starts;   // Of each row's samples.
    std::vector<int32_t> samples;  // By row.
    Buffer transposed;             // The field's part of the first kernel, [units, width].
    std::vector<Buffer> sums;      // That part's gradient, from each stretch that the rows reach.
  };
  struct LayerSums {
    Buffer kernel, bias;
  };
  struct Stretch {  // Of a matrix's rows. Whichever fields use them, one task writes them.
    int matrix;
    int64_t begin, end;
  };

  static int64_t RowsPerTask(const Matrix& matrix) { return std::max(kRowsPerTask, matrix.width); }

  void FindUses(int64_t number) {
    const TowerField& field = tower_.fields_[number];
    const Matrix &matrix = tower_.MatrixOf(field), &kernel = tower_.layers_[0].kernel;
    Distinct distinct = tower_.DistinctOf(field);
    Uses& uses = uses_[number];
    uses.rows = std::move(distinct.rows);
    uses.starts.resize(uses.rows.size() + 2);
    for (int32_t place : distinct.places) ++uses.starts[place + 2];
    std::partial_sum(uses.starts.begin(), uses.starts.end(), uses.starts.begin());
    uses.samples.resize(distinct.places.size());
    const int32_t* place = distinct.places.data();
    for (int32_t sample = 0; sample < tower_.samples_; ++sample) {
      for (int32_t left = field.Begin(sample + 1) - field.Begin(sample); left > 0; --left) {
        uses.samples[uses.starts[*place++ + 1]++] = sample;
      }
    }
    uses.sums.resize(CeilDiv(matrix.rows, RowsPerTask(matrix)));
    if (!out_.matrices[field.matrix]) return;
    uses.transposed = simd::PaddedTranspose(kernel.data, kernel.width, matrix.width, field.columns);
  }

  template <int kWide>
  std::vector<LayerSums> ThroughLayers(int64_t first, int64_t samples, const float* upstream) {
    const int last = tower_.depth() - 1;
    const int64_t outputs = tower_.layers_[last].kernel.width;
    std::vector<LayerSums> sums(last + 1);
    Buffer rooms[2];
    const auto room_for = [&](int l) {
      if (l == 0) return &first_flow_[first * units_];
      rooms[l % 2].resize(samples * tower_.Units(l));
      return rooms[l % 2].data();
    };
    float* flow = room_for(last);
    for (int64_t i = 0; i < samples; ++i)
      simd::CopyPadded(upstream + (first + i) * outputs, outputs, flow + i * tower_.Units(last));
    for (int l = last;; --l) {
      const int64_t units = tower_.Units(l);
      ThroughOutputs<kWide>(l, first, samples, flow);
      sums[l].bias.resize(units);
      const auto row = [&](int64_t i) { return flow + i * units; };
      simd::SumRows<kWide>(samples, row, units, sums[l].bias.data());
      if (l == 0) break;
      const int64_t inputs = tower_.Units(l - 1), own = tower_.layers_[l].kernel.width;
      const float* layer_inputs = kept_ + tower_.KeptAt(l - 1, first);
      sums[l].kernel.resize(inputs * units);
      float* below = room_for(l - 1);
      Product{{layer_inputs, 1, inputs}, flow, sums[l].kernel.data(), inputs, samples, units}
          .Run<kWide>();
      Product{{flow, units, 1}, transposed_[l].data(), below, samples, own, inputs}.Run<kWide>();
      flow = below;
    }
    return sums;
  }

  // Back through dropout and the activation.
  template <int kWide>
  void ThroughOutputs(int l, int64_t first, int64_t samples, float* flow) const {
    const DenseLayer& layer = tower_.layers_[l];
    const int64_t units = tower_.Units(l), own = layer.kernel.width;
    const float* outputs = kept_ + tower_.KeptAt(l, first);
    Buffer unmasked;
    if (!layer.mask.empty()) {
      unmasked.assign(outputs, outputs + samples * units);
      for (int64_t i = 0; i < samples; ++i) {
        const float* mask = &layer.mask[(first + i) * own];
        for (int64_t j = 0; j < own; ++j) {
          flow[i * units + j] *= mask[j];
          unmasked[i * units + j] /= mask[j] == 0 ? 1 : mask[j];
        }
      }
      outputs = unmasked.data();
    }
    ThroughActivation<kWide>(tower_.activation_, outputs, flow, samples * units);
  }

  std::vector<Stretch> Stretches() const {
    std::vector<Stretch> stretches;
    for (size_t number = 0; number < tower_.matrices_.size(); ++number) {
      const Matrix& matrix = tower_.matrices_[number];
      for (int64_t row = 0, step = RowsPerTask(matrix); row < matrix.rows; row += step) {
        stretches.push_back({int(number), row, std::min(row + step, matrix.rows)});
      }
    }
    return stretches;
  }

  template <int kWide>
  void ThroughRows(const Stretch& stretch) {
    const Matrix& matrix = tower_.matrices_[stretch.matrix];
    if (float* gradient = out_.matrices[stretch.matrix]) {
      std::fill(gradient + stretch.begin * matrix.width, gradient + stretch.end * matrix.width,
                0.f);
    }
    for (size_t number = 0; number < uses_.size(); ++number) {
      if (tower_.fields_[number].matrix != stretch.matrix) continue;
      Uses& uses = uses_[number];
      const auto place_of = [&](int64_t row) {
        return std::lower_bound(uses.rows.begin(), uses.rows.end(), row) - uses.rows.begin();
      };
      Buffer& sum = uses.sums[stretch.begin / RowsPerTask(matrix)];
      for (int64_t at = place_of(stretch.begin), end = place_of(stretch.end); at < end;
           at += kTile) {
        ThroughTile<kWide>(stretch.matrix, uses, at, std::min(kTile, end - at), sum);
      }
    }
  }

  template <int kWide>
  void ThroughTile(int number, const Uses& uses, int64_t first, int64_t rows, Buffer& sum) const {
    const Matrix& matrix = tower_.matrices_[number];
    const int64_t width = matrix.width, padded = Padded(width), units = units_;
    for (int64_t i = first; i < first + rows; ++i) __builtin_prefetch(matrix.row(uses.rows[i]));
    Buffer flow(rows * units);
    for (int64_t i = 0; i < rows; ++i) {
      const int32_t *bounds = &uses.starts[first + i], *samples = &uses.samples[bounds[0]];
      const auto row = [&](int64_t at) { return first_flow_.data() + samples[at] * units; };
      simd::SumRows<kWide>(bounds[1] - bounds[0], row, units, &flow[i * units]);
    }
    Buffer tile = simd::PaddedRows(matrix.data, width, rows, &uses.rows[first]);
    const float* start = sum.empty() ? nullptr : sum.data();
    sum.resize(width * units);
    Product{{tile.data(), 1, padded}, flow.data(), sum.data(), width, rows, units, start, units}
        .Run<kWide>();
    float* gradient = out_.matrices[number];
    if (!gradient) return;
    const int64_t own = tower_.layers_[0].kernel.width;
    Product{{flow.data(), units, 1}, uses.transposed.data(), tile.data(), rows, own, padded}
        .Run<kWide>();
    for (int64_t i = 0; i < rows; ++i) {
      AddFloats(&tile[i * padded], width, gradient + uses.rows[first + i] * width);
    }
  }

  // Row `row` of the sum of some [rows, units] matrices, without its padding.
  template <int kWide>
  static void Commit(const std::vector<const float*>& sums, int64_t row, int64_t width, float* to,
                     Buffer& scratch) {
    const int64_t units = Padded(width);
    scratch.resize(units);
    const auto one = [&](int64_t i) { return sums[i] + row * units; };
    simd::SumRows<kWide>(sums.size(), one, units, scratch.data());
    CopyFloats(scratch.data(), width, to);
  }

  template <int kWide>
  void CommitLayer(int l) const {
    const Matrix& kernel = tower_.layers_[l].kernel;
    std::vector<const float*> kernels, biases;
    for (const auto& sums : layer_sums_) {
      kernels.push_back(sums[l].kernel.data()), biases.push_back(sums[l].bias.data());
    }
    Buffer scratch;
    Commit<kWide>(biases, 0, kernel.width, out_.biases[l], scratch);
    for (int64_t row = 0; l > 0 && row < kernel.rows; ++row) {
      Commit<kWide>(kernels, row, kernel.width, out_.kernels[l] + row * kernel.width, scratch);
    }
  }

  template <int kWide>
  void CommitField(int64_t number) const {
    const TowerField& field = tower_.fields_[number];
    const int64_t width = tower_.layers_[0].kernel.width;
    std::vector<const float*> sums;
    for (const Buffer& sum : uses_[number].sums) {
      if (!sum.empty()) sums.push_back(sum.data());
    }
    Buffer scratch;
    for (int64_t row = 0; row < tower_.MatrixOf(field).width; ++row) {
      Commit<kWide>(sums, row, width, out_.kernels[0] + field.columns[row] * width, scratch);
    }
  }

  const Tower& tower_;
  const float* kept_;
  const TowerGradients& out_;
  const int64_t units_;             // Of the first layer.
  std::vector<Buffer> transposed_;  // The later layers' kernels.
  std::vector<Uses> uses_;          // By field.
  Buffer first_flow_;               // [samples, units]: the gradient of the first layer's sums.
  std::vector<std::vector<LayerSums>> layer_sums_;  // By task and layer.
};

void Tower::Backward(const float* kept, const float* output_gradient,
                     const TowerGradients& gradients, const ParallelFor& parallel) const {
  BackwardPass(*this, kept, gradients).Run(output_gradient, parallel);
}

}  // namespace zoo
