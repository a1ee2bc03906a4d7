// The fused layers, and their gradients.
#include <mutex>
#include <optional>

#include "zoo/ops/core/attention.h"
#include "zoo/ops/core/dice.h"
#include "zoo/ops/core/tower.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {
namespace {

// The tower and its gradient share their inputs, which start with the differentiable ones.
// zoo/ops/tower.py says what they are.
struct Towering {
  Towering(tf::OpKernelConstruction* setup)
      : matrices(Attr<int>(setup, "M")),
        depth(Attr<int>(setup, "L")),
        matrix_of(Attr<std::vector<int>>(setup, "matrix_of")),
        fields_of(Attr<std::vector<int>>(setup, "fields_of")),
        columns(Attr<std::vector<int32_t>>(setup, "columns")),
        activation(ActivationNamed(Attr<std::string>(setup, "activation"))) {
    const size_t groups = Attr<int>(setup, "G");
    Require(matrix_of.size() == groups && fields_of.size() == groups, "the groups do not fit");
  }

  int SamplesAt() const { return matrices + 3 * depth + 2 * matrix_of.size(); }

  Tower TowerFor(const Call& call) const {
    const auto matrix = [&](int i) {
      const float* data = call.In<float>(i, 2).data();
      return Matrix{data, call.tensor(i).dim_size(0), call.tensor(i).dim_size(1)};
    };
    std::vector<Matrix> sources;
    for (int i = 0; i < matrices; ++i) sources.push_back(matrix(i));
    std::vector<DenseLayer> layers;
    for (int i = matrices; i < matrices + depth; ++i) {
      layers.push_back({matrix(i), call.In<float>(i + depth), call.In<float>(i + 2 * depth, 2)});
    }
    return Tower(call.Scalar<int32_t>(SamplesAt()), sources, FieldsFor(call, sources), layers,
                 activation);
  }

  std::vector<TowerField> FieldsFor(const Call& call, const std::vector<Matrix>& sources) const {
    const int64_t samples = call.Scalar<int32_t>(SamplesAt()), groups = matrix_of.size();
    std::vector<TowerField> fields;
    size_t column = 0;
    for (int group = 0; group < groups; ++group) {
      const auto index = call.In<int32_t>(matrices + 3 * depth + group);
      const auto offsets = call.In<int32_t>(matrices + 3 * depth + groups + group);
      const Matrix& matrix = sources.at(matrix_of[group]);
      std::optional<Lists> lists;
      if (!offsets.empty())
        lists.emplace(offsets, fields_of[group], samples, index.size()).Checked();
      Require(lists || (index.empty() ? matrix.rows : index.size()) == samples,
              "each sample needs a row");
      for (int i = 0; i < fields_of[group]; ++i, column += matrix.width) {
        Require(column + matrix.width <= columns.size(), "the fields have too few columns");
        TowerField field{matrix_of[group], lists ? lists->of(i) : nullptr,
                         index.empty() ? nullptr : index.data(), columns.data() + column};
        if (field.index && lists && lists->IsSingle(i))
          field.index += *std::exchange(field.offsets, nullptr);
        fields.push_back(field);
      }
    }
    return fields;
  }

  int matrices, depth;
  std::vector<int> matrix_of, fields_of;  // By group.
  std::vector<int32_t> columns;
  Activation activation;
};

#define ZOO_TOWERING_OP(Op)         \
  ZOO_OP(Op)                        \
      .Input("matrices: M * float") \
      .Input("kernels: L * float")  \
      .Input("biases: L * float")   \
      .Input("masks: L * float")    \
      .Input("index: G * int32")    \
      .Input("offsets: G * int32")  \
      .Input("samples: int32")      \
      .Attr("M: int >= 1")          \
      .Attr("L: int >= 1")          \
      .Attr("G: int >= 1")          \
      .Attr("matrix_of: list(int)") \
      .Attr("fields_of: list(int)") \
      .Attr("columns: list(int)")   \
      .Attr("constant: list(int)")  \
      .Attr("activation: string")

struct RunTower : Towering {
  void Run(const Call& call) const {
    const Tower tower = TowerFor(call);
    const int64_t units = call.tensor(matrices + depth - 1).dim_size(1);
    tower.Forward(call.Out<float>(0, {call.Scalar<int32_t>(SamplesAt()), units}).data(),
                  call.Out<float>(1, {tower.kept_size()}).data(), call.parallel());
  }
};

ZOO_TOWERING_OP(RunTower).Output("outputs: float").Output("kept: float");

struct RunTowerGrad : Towering {
  RunTowerGrad(tf::OpKernelConstruction* setup)
      : Towering(setup), constant(Attr<std::vector<int>>(setup, "constant")) {}

  void Run(const Call& call) const {
    const Tower tower = TowerFor(call);
    const auto kept = call.In<float>(SamplesAt() + 1),
               upstream = call.In<float>(SamplesAt() + 2, 2);
    const int64_t units = call.tensor(matrices + depth - 1).dim_size(1);
    Require(kept.size() == tower.kept_size() &&
                upstream.size() == call.Scalar<int32_t>(SamplesAt()) * units,
            "the gradient does not fit the tower");
    const auto out = [&](int i) { return call.OutLike<float>(i, call.tensor(i)).data(); };
    TowerGradients gradients;
    for (int i = 0; i < matrices; ++i) {
      const bool is_constant = std::count(constant.begin(), constant.end(), i);
      if (is_constant) call.Out<float>(i, {0});
      gradients.matrices.push_back(is_constant ? nullptr : out(i));
    }
    for (int i = matrices; i < matrices + depth; ++i) {
      gradients.kernels.push_back(out(i)), gradients.biases.push_back(out(i + depth));
    }
    tower.Backward(kept.data(), upstream.data(), gradients, call.parallel());
  }

  std::vector<int> constant;
};

ZOO_TOWERING_OP(RunTowerGrad)
    .Input("kept: float")
    .Input("gradient: float")
    .Output("of_matrices: M * float")
    .Output("of_kernels: L * float")
    .Output("of_biases: L * float");

// A large vector of floats that an op gives in every step. Fresh pages cost more than filling them,
// so the memory is used again once nothing else holds it.
class RecycledOutput {
 public:
  Span<float> Out(const Call& call, int output, int64_t size) {
    const std::lock_guard<std::mutex> hold(lock_);
    if (!whole_.RefCountIsOne() || whole_.NumElements() < size) {
      whole_ = tf::Tensor(tf::DT_FLOAT, {size + size / 4});
      if (!whole_.IsInitialized()) throw std::bad_alloc();
    }
    call.context()->set_output(output, whole_.Slice(0, size));
    return {whole_.flat<float>().data(), size};
  }

 private:
  std::mutex lock_;
  tf::Tensor whole_;
};

// The attention and its gradient share their inputs, which start with the differentiable ones.
struct Attending {
  Attending(tf::OpKernelConstruction* setup)
      : floats(Attr<int>(setup, "N")),
        options{Attr<bool>(setup, "prelu"), Attr<bool>(setup, "softmax")} {
    Require(floats % 3 == 2, "each layer needs a kernel, a bias and slopes");
  }

  static constexpr int kHeadBias = 4;

  template <class Float, class Get>
  AttentionTensors<Float> Gather(const Get& get) const {
    AttentionTensors<Float> tensors{get(0), get(1), get(2), get(3), {}};
    for (int i = kHeadBias + 1; i < floats; i += 3) {
      tensors.layers.push_back({get(i), get(i + 1), get(i + 2)});
    }
    return tensors;
  }

  Attention AttentionFor(const Call& call) const {
    call.In<float>(1, 2);
    const auto offsets = call.In<int32_t>(floats);
    const Lists histories(offsets, 1, offsets.size() - 1, call.tensor(1).dim_size(0));
    const auto input = [&](int i) { return call.In<float>(i, call.tensor(i).dims()); };
    return Attention(Gather<const float>(input), call.tensor(1).dim_size(1), histories,
                     call.In<int32_t>(floats + 1), call.Scalar<float>(kHeadBias), options);
  }

  int floats;
  Attention::Options options;
};

#define ZOO_ATTENDING_OP(Op)      \
  ZOO_OP(Op)                      \
      .Input("floats: N * float") \
      .Input("offsets: int32")    \
      .Input("row_of: int32")     \
      .Attr("N: int >= 8")        \
      .Attr("prelu: bool")        \
      .Attr("softmax: bool")

struct Attend : Attending {
  Attend(tf::OpKernelConstruction* setup)
      : Attending(setup), most_kept(Attr<int64_t>(setup, "most_kept")) {}

  void Run(const Call& call) const {
    const Attention attention = AttentionFor(call);
    const auto pooled = call.OutLike<float>(0, call.tensor(0));
    const int64_t size = attention.kept_size();
    const auto kept = room.Out(call, 2, size <= most_kept ? size : 0);
    attention.Forward(pooled.data(), call.Out<float>(1, {attention.pairs()}).data(),
                      kept.empty() ? nullptr : kept.data(), call.parallel());
  }

  int64_t most_kept;
  mutable RecycledOutput room;
};

ZOO_ATTENDING_OP(Attend)
    .Attr("most_kept: int")
    .Output("pooled: float")
    .Output("weights: float")
    .Output("kept: float");

struct AttendGrad : Attending {
  void Run(const Call& call) const {
    const Attention attention = AttentionFor(call);
    const auto kept = call.In<float>(floats + 2), upstream = call.In<float>(floats + 3, 2);
    Require(kept.empty() || kept.size() == attention.kept_size(), "the activations do not fit");
    Require(upstream.size() == call.tensor(0).NumElements(),
            "the gradient must be like the queries");
    const auto gradients =
        Gather<float>([&](int i) { return call.OutLike<float>(i, call.tensor(i)); });
    call.Out<float>(kHeadBias, {})[0] = attention.Backward(
        kept.empty() ? nullptr : kept.data(), upstream.data(), gradients, call.parallel());
  }
};

ZOO_ATTENDING_OP(AttendGrad)
    .Input("kept: float")
    .Input("gradient: float")
    .Output("gradients: N * float");

// Dice and its gradient share their first two inputs.
struct Dicing {
  Dicing(tf::OpKernelConstruction* setup) : epsilon(Attr<float>(setup, "epsilon")) {}

  BatchDice DiceFor(const Call& call) const {
    const auto inputs = call.In<float>(0, 2), slopes = call.In<float>(1);
    Require(call.tensor(0).dim_size(1) == slopes.size(), "Dice needs a slope a column");
    return {inputs, slopes, epsilon};
  }

  float epsilon;
};

#define ZOO_DICING_OP(Op) \
  ZOO_OP(Op).Input("inputs: float").Input("slopes: float").Attr("epsilon: float")

struct Dice : Dicing {
  void Run(const Call& call) const {
    const auto out = [&](int i, int like) {
      return call.OutLike<float>(i, call.tensor(like)).data();
    };
    DiceFor(call).Forward(out(0, 0), out(1, 0), out(2, 1), out(3, 1));
  }
};

ZOO_DICING_OP(Dice)
    .Output("outputs: float")
    .Output("gates: float")
    .Output("means: float")
    .Output("variances: float");

struct DiceGrad : Dicing {
  void Run(const Call& call) const {
    const auto in = [&](int i, int like) {
      Require(call.tensor(i).shape() == call.tensor(like).shape(), "Dice's tensors do not fit");
      return call.tensor(i).flat<float>().data();
    };
    const auto out = [&](int i) { return call.OutLike<float>(i, call.tensor(i)).data(); };
    DiceFor(call).Backward(in(2, 0), in(3, 1), in(4, 1), in(5, 0), out(0), out(1));
  }
};

ZOO_DICING_OP(DiceGrad)
    .Input("gates: float")
    .Input("means: float")
    .Input("variances: float")
    .Input("gradient: float")
    .Output("input_gradient: float")
    .Output("slope_gradient: float");

}  // namespace
}  // namespace zoo
