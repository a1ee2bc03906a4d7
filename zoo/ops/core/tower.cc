#include "zoo/ops/core/tower.h"

#include <algorithm>
#include <numeric>

namespace zoo {
namespace {

using simd::At, simd::Buffer, simd::CopyPadded, simd::ForVectors, simd::Product;

constexpr int64_t kTile = 48;  // Samples.
constexpr int64_t kProjectedAtOnce = 256;

template <int kWide>
void Activate(Activation activation, float* values, int64_t size) {
  const auto each = [=](auto function) {
    ForVectors<kWide>(
        size, [=](int64_t i, auto n) { At<n>(values + i) = function(At<n>(values + i), n); });
  };
  switch (activation) {
    case Activation::kLinear:
      return;
    case Activation::kRelu:
      return each([](auto x, auto) { return x < 0 ? 0 : x; });  // A NaN stays one.
    case Activation::kSigmoid:
      return each([](auto x, auto n) { return simd::Sigmoid<n>(x); });
    case Activation::kTanh:
      return each([](auto x, auto n) { return 2 * simd::Sigmoid<n>(2 * x) - 1; });
  }
}

}  // namespace

// A field with few distinct rows is *projected*: its rows are multiplied by the first kernel
// beforehand, and a sample just adds the products. The others are *gathered* for each tile.
class Tower::ForwardPass {
 public:
  ForwardPass(const Tower& tower, const ParallelFor& parallel)
      : tower_(tower), units_(tower.Units(0)), kernels_(tower.depth()), biases_(tower.depth()) {
    std::vector<Distinct> distinct(tower.fields_.size());
    parallel(distinct.size(), [&](int64_t i) { distinct[i] = tower.DistinctOf(tower.fields_[i]); });
    std::vector<std::pair<int, int64_t>> stretches;
    for (size_t i = 0; i < distinct.size(); ++i) {
      const TowerField& field = tower.fields_[i];
      const int64_t rows = distinct[i].rows.size(), width = tower.MatrixOf(field).width;
      constexpr int kStore = 16, kFetch = 4;  // What a product's traffic costs, in multiply-adds.
      if (rows * (width + kStore) >= tower.samples_ * (width - kFetch)) {
        gathered_.push_back(&field);
        columns_.insert(columns_.end(), field.columns, field.columns + width);
        continue;
      }
      for (int64_t row = 0; row < rows; row += kProjectedAtOnce) {
        stretches.emplace_back(projected_.size(), row);
      }
      projected_.push_back({&field, std::move(distinct[i]), Buffer(rows * units_)});
    }
    parallel(tower.depth() + stretches.size(), [&](int64_t task) {
      if (task < tower.depth()) return PadLayer(task);
      const auto& stretch = stretches[task - tower.depth()];
      simd::Widest([&](auto lanes) { Project<lanes>(projected_[stretch.first], stretch.second); });
    });
  }

  template <int kWide>
  void Run(int64_t first, int64_t samples, float* outputs, float* kept) const {
    for (const TowerField* field : gathered_) {
      const Matrix& matrix = tower_.MatrixOf(*field);
      for (int32_t t = field->Begin(first), end = field->Begin(first + samples); t < end; ++t) {
        __builtin_prefetch(matrix.row(field->Row(t)), 0, 2);
      }
    }
    float* sums = kept + tower_.KeptAt(0, first);
    AddProjected<kWide>(first, samples, sums);
    const Buffer gathered = Gather(first, samples);
    const float* inputs = gathered.data();
    int64_t width = columns_.size();
    for (int l = 0; l < tower_.depth(); ++l) {
      const int64_t units = tower_.Units(l), steps = kernels_[l].size() / units;
      float* own = kept + tower_.KeptAt(l, first);
      const float* start = l ? biases_[l].data() : sums;
      Product{{inputs, width, 1}, kernels_[l].data(), own, samples, steps, units, start,
              l ? 0 : units}
          .Run<kWide>();
      Activate<kWide>(tower_.activation_, own, samples * units);
      Mask(tower_.layers_[l], first, samples, own, units);
      inputs = own, width = units;
    }
    const int64_t units = tower_.layers_.back().kernel.width;
    for (int64_t i = 0; i < samples; ++i) {
      CopyFloats(inputs + i * width, units, outputs + (first + i) * units);
    }
  }

 private:
  struct Projected {
    const TowerField* field;
    Distinct distinct;
    Buffer products;  // [distinct rows, units]
  };

  // Of the first kernel, only the gathered columns' rows.
  void PadLayer(int l) {
    const DenseLayer& layer = tower_.layers_[l];
    const int64_t units = tower_.Units(l), rows = l ? layer.kernel.rows : columns_.size();
    kernels_[l] = simd::PaddedRows(layer.kernel.data, layer.kernel.width, rows,
                                   l ? nullptr : columns_.data());
    biases_[l].resize(units);
    CopyPadded(layer.bias.data(), layer.bias.size(), biases_[l].data());
  }

  template <int kWide>
  void Project(Projected& one, int64_t first) const {
    const Matrix &matrix = tower_.MatrixOf(*one.field), &whole = tower_.layers_[0].kernel;
    const int64_t rows = std::min<int64_t>(kProjectedAtOnce, one.distinct.rows.size() - first);
    const Buffer kernel =
        simd::PaddedRows(whole.data, whole.width, matrix.width, one.field->columns);
    const Buffer inputs =
        simd::PaddedRows(matrix.data, matrix.width, rows, &one.distinct.rows[first]);
    Product{{inputs.data(), simd::Padded(matrix.width), 1},
            kernel.data(),
            &one.products[first * units_],
            rows,
            matrix.width,
            units_}
        .Run<kWide>();
  }

  template <int kWide>
  void AddProjected(int64_t first, int64_t samples, float* sums) const {
    int64_t most = 1;
    for (const Projected& one : projected_) {
      most += one.field->offsets ? one.field->Begin(first + samples) - one.field->Begin(first) : 1;
    }
    std::vector<const float*> terms(samples * most);
    int32_t counts[kTile];
    for (int64_t i = 0; i < samples; ++i) terms[i * most] = biases_[0].data(), counts[i] = 1;
    for (const Projected& one : projected_) {
      const TowerField field = *one.field;
      const int32_t* place = one.distinct.places.data() + field.Begin(first) - field.Begin(0);
      for (int64_t i = 0; i < samples; ++i) {
        for (int32_t left = field.Begin(first + i + 1) - field.Begin(first + i); left; --left) {
          terms[i * most + counts[i]++] = one.products.data() + *place++ * units_;
        }
      }
    }
    for (int64_t i = 0; i < samples; ++i) {
      const auto term = [own = &terms[i * most]](int64_t at) { return own[at]; };
      simd::SumRows<kWide>(counts[i], term, units_, sums + i * units_);
    }
  }

  Buffer Gather(int64_t first, int64_t samples) const {
    Buffer inputs(samples * columns_.size());
    float* start = inputs.data();
    for (const TowerField* field : gathered_) {
      const Matrix matrix = tower_.MatrixOf(*field);
      for (int64_t i = 0; i < samples; ++i) {
        float* to = start + i * columns_.size();
        int32_t term = field->Begin(first + i);
        const int32_t end = field->Begin(first + i + 1);
        if (term == end) std::fill_n(to, matrix.width, 0.f);
        if (term < end) CopyFloats(matrix.row(field->Row(term++)), matrix.width, to);
        for (; term < end; ++term) AddFloats(matrix.row(field->Row(term)), matrix.width, to);
      }
      start += matrix.width;
    }
    return inputs;
  }

  static void Mask(const DenseLayer& layer, int64_t first, int64_t samples, float* values,
                   int64_t stride) {
    const int64_t units = layer.kernel.width;
    for (int64_t i = 0; i < samples && !layer.mask.empty(); ++i) {
      const float* mask = &layer.mask[(first + i) * units];
      for (int64_t j = 0; j < units; ++j) values[i * stride + j] *= mask[j];
    }
  }

  const Tower& tower_;
  const int64_t units_;  // Of the first layer.
  std::vector<Projected> projected_;
  std::vector<const TowerField*> gathered_;
  std::vector<int32_t> columns_;  // The gathered fields'.
  std::vector<Buffer> kernels_, biases_;
};

Activation ActivationNamed(const std::string& name) {
  if (name == "relu") return Activation::kRelu;
  if (name == "sigmoid") return Activation::kSigmoid;
  if (name == "tanh") return Activation::kTanh;
  Require(name == "linear", "unknown activation ", name);
  return Activation::kLinear;
}

Tower::Tower(int64_t samples, std::vector<Matrix> matrices, std::vector<TowerField> fields,
             std::vector<DenseLayer> layers, Activation activation)
    : samples_(samples),
      matrices_(std::move(matrices)),
      fields_(std::move(fields)),
      layers_(std::move(layers)),
      activation_(activation) {
  Require(samples >= 0 && !layers_.empty(), "a tower needs samples and a layer");
  std::vector<int32_t> columns;
  for (const TowerField& field : fields_) {
    Require(field.matrix >= 0 && size_t(field.matrix) < matrices_.size(), "a field has no matrix");
    columns.insert(columns.end(), field.columns, field.columns + MatrixOf(field).width);
  }
  std::vector<bool> is_used(columns.size());
  for (size_t column : columns) {
    Require(column < columns.size() && !is_used[column], "the fields must have each column once");
    is_used[column] = true;
  }
  int64_t inputs = columns.size();
  for (const DenseLayer& layer : layers_) {
    const int64_t units = layer.kernel.width;
    Require(layer.kernel.rows == inputs && units > 0 && layer.bias.size() == units &&
                (layer.mask.empty() || layer.mask.size() == samples * units),
            "the tower's layers do not fit together");
    starts_.push_back(starts_.back() + simd::Padded(inputs = units));
  }
}

// A vocabulary's rows stand together, so the range that a field uses is short.
Tower::Distinct Tower::DistinctOf(const TowerField& field) const {
  const int32_t begin = field.Begin(0), terms = field.Begin(samples_) - begin;
  Distinct distinct{{}, std::vector<int32_t>(terms)};
  if (terms == 0) return distinct;
  int32_t* places = distinct.places.data();
  field.index ? void(std::copy_n(field.index + begin, terms, places))
              : std::iota(places, places + terms, begin);
  const auto [low, high] = Bounds(distinct.places);
  Require(low >= 0 && high < MatrixOf(field).rows, "a field points outside its matrix");
  std::vector<int32_t> place_of(high - low + 1);
  for (int32_t i = 0; i < terms; ++i) place_of[places[i] -= low] = 1;
  distinct.rows.resize(place_of.size());
  int32_t found = 0;
  for (size_t row = 0; row < place_of.size(); ++row) {
    distinct.rows[found] = low + row;
    found += std::exchange(place_of[row], found);
  }
  distinct.rows.resize(found);
  if (size_t(found) == place_of.size()) return distinct;
  for (int32_t i = 0; i < terms; ++i) places[i] = place_of[places[i]];
  return distinct;
}

void Tower::Forward(float* outputs, float* kept, const ParallelFor& parallel) const {
  const ForwardPass pass(*this, parallel);
  parallel(CeilDiv(samples_, kTile), [&](int64_t tile) {
    const int64_t first = tile * kTile, samples = std::min(kTile, samples_ - first);
    simd::Widest([&](auto lanes) { pass.Run<lanes>(first, samples, outputs, kept); });
  });
}

}  // namespace zoo
