// The parts of a Transformer, and their gradients.
#include "zoo/ops/core/gelu.h"
#include "zoo/ops/core/layer_norm.h"
#include "zoo/ops/core/mixed_product.h"
#include "zoo/ops/core/self_attention.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {
namespace {

// Self-attention and its gradient share their first two inputs.
struct SelfAttending {
  SelfAttending(tf::OpKernelConstruction* setup) : causal(Attr<bool>(setup, "causal")) {}

  SelfAttention AttentionFor(const Call& call) const {
    const auto projected = call.In<float>(0, 4);
    const auto offsets = call.In<int32_t>(1);
    const tf::Tensor& shaped = call.tensor(0);
    const Lists lists(offsets, 1, offsets.size() - 1, shaped.dim_size(0));
    return {projected, lists, shaped.dim_size(2), shaped.dim_size(3), causal};
  }

  bool causal;
};

#define ZOO_SELF_ATTENDING_OP(Op) \
  ZOO_OP(Op).Input("projected: float").Input("offsets: int32").Attr("causal: bool")

struct SelfAttend : SelfAttending {
  void Run(const Call& call) const {
    const SelfAttention attention = AttentionFor(call);
    const auto size = [&](int axis) { return call.tensor(0).dim_size(axis); };
    attention.Forward(call.Out<float>(0, {size(0), size(2), size(3)}).data(), call.parallel());
  }
};

ZOO_SELF_ATTENDING_OP(SelfAttend).Output("outputs: float");

struct SelfAttendGrad : SelfAttending {
  void Run(const Call& call) const {
    const SelfAttention attention = AttentionFor(call);
    const auto upstream = call.In<float>(2, 3);
    Require(3 * upstream.size() == call.tensor(0).NumElements(),
            "the gradient must be like the outputs");
    attention.Backward(upstream.data(), call.OutLike<float>(0, call.tensor(0)).data(),
                       call.parallel());
  }
};

ZOO_SELF_ATTENDING_OP(SelfAttendGrad).Input("gradient: float").Output("of_projected: float");

struct MultiplyMixed {
  MultiplyMixed(tf::OpKernelConstruction* setup)
      : transposed{Attr<bool>(setup, "transpose_a"), Attr<bool>(setup, "transpose_b")} {}

  void Run(const Call& call) const {
    const auto factor = [&](int i) {
      const float* data = call.In<float>(i, 2).data();
      const int64_t step = call.tensor(i).dim_size(1);
      return transposed[i] ? simd::Strided{data, 1, step} : simd::Strided{data, step, 1};
    };
    const simd::Strided a = factor(0), b = factor(1);
    const auto size = [&](int i, int axis) {
      return call.tensor(i).dim_size(axis ^ transposed[i]);
    };
    const int64_t m = size(0, 0), k = size(0, 1), n = size(1, 1);
    const auto bias = call.In<float>(2);
    Require(size(1, 0) == k && (bias.empty() || bias.size() == n), "the shapes do not fit");
    MixedProduct{a, b, bias.empty() ? nullptr : bias.data(), m, k, n}.Run(
        call.Out<float>(0, {m, n}).data(), call.parallel());
  }

  bool transposed[2];
};

ZOO_OP(MultiplyMixed)
    .Input("a: float")
    .Input("b: float")
    .Input("bias: float")
    .Attr("transpose_a: bool")
    .Attr("transpose_b: bool")
    .Output("product: float");

struct ApplyGelu : NoAttrs {
  void Run(const Call& call) const {
    const auto inputs = call.In<float>(0, 2);
    Gelu(inputs, nullptr, call.OutLike<float>(0, call.tensor(0)).data(), call.parallel());
  }
};

ZOO_OP(ApplyGelu).Input("inputs: float").Output("outputs: float");

struct ApplyGeluGrad : NoAttrs {
  void Run(const Call& call) const {
    const auto inputs = call.In<float>(0, 2), upstream = call.In<float>(1, 2);
    Require(inputs.size() == upstream.size(), "the gradient must be like the inputs");
    Gelu(inputs, upstream.data(), call.OutLike<float>(0, call.tensor(0)).data(), call.parallel());
  }
};

ZOO_OP(ApplyGeluGrad).Input("inputs: float").Input("gradient: float").Output("of_inputs: float");

// Layer normalisation and its gradient share their first two inputs.
struct Normalising {
  Normalising(tf::OpKernelConstruction* setup)
      : epsilon(Attr<float>(setup, "epsilon")), centered(Attr<bool>(setup, "centered")) {}

  LayerNorm NormFor(const Call& call) const {
    const auto inputs = call.In<float>(0, 2), gamma = call.In<float>(1);
    Require(!gamma.empty() && call.tensor(0).dim_size(1) == gamma.size(), "a column needs a gamma");
    return {inputs, gamma, epsilon, centered};
  }

  float epsilon;
  bool centered;
};

#define ZOO_NORMALISING_OP(Op) \
  ZOO_OP(Op)                   \
      .Input("inputs: float")  \
      .Input("gamma: float")   \
      .Attr("epsilon: float")  \
      .Attr("centered: bool")

struct Normalise : Normalising {
  void Run(const Call& call) const {
    const LayerNorm norm = NormFor(call);
    const auto beta = call.In<float>(2);
    Require(beta.size() == norm.gamma.size(), "a column needs a beta");
    norm.Forward(beta.data(), call.OutLike<float>(0, call.tensor(0)).data(), call.parallel());
  }
};

ZOO_NORMALISING_OP(Normalise).Input("beta: float").Output("outputs: float");

struct NormaliseGrad : Normalising {
  void Run(const Call& call) const {
    const LayerNorm norm = NormFor(call);
    const auto upstream = call.In<float>(2, 2);
    Require(upstream.size() == norm.inputs.size(), "the gradient must be like the inputs");
    norm.Backward(upstream.data(), call.OutLike<float>(0, call.tensor(0)).data(),
                  call.Out<float>(1, {2, norm.gamma.size()}).data(), call.parallel());
  }
};

ZOO_NORMALISING_OP(NormaliseGrad)
    .Input("gradient: float")
    .Output("of_inputs: float")
    .Output("of_weights: float");

}  // namespace
}  // namespace zoo

// For ctypes.
extern "C" bool ZooHasBfloat16() { return zoo::HasBfloat16(); }
