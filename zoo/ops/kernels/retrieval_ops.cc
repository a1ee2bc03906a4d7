// Retrieval's loss, and its search.
#include "zoo/ops/core/best_products.h"
#include "zoo/ops/core/sampled_softmax.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {
namespace {

Lists ListsOf(Span<const int32_t> offsets, int64_t values) {
  Require(!offsets.empty(), "the offsets are empty");
  return {offsets, 1, offsets.size() - 1, values};
}

struct SoftmaxLoss {
  SoftmaxLoss(tf::OpKernelConstruction* setup) : bars_seen(Attr<bool>(setup, "bars_seen")) {}

  void Run(const Call& call) const {
    const auto queries = call.In<float>(0, 2), items = call.In<float>(1, 2);
    const auto events = call.In<int32_t>(3);
    const Lists windows = ListsOf(call.In<int32_t>(4), events.size());
    const SampledSoftmax softmax{
        queries, items, call.In<float>(2), events, windows, call.tensor(0).dim_size(1), bars_seen};
    float* of_queries = call.OutLike<float>(1, call.tensor(0)).data();
    float* of_items = call.OutLike<float>(2, call.tensor(1)).data();
    call.Out<float>(0, {})[0] = softmax.Run(of_queries, of_items, call.parallel());
  }

  bool bars_seen;
};

ZOO_OP(SoftmaxLoss)
    .Input("queries: float")
    .Input("items: float")
    .Input("log_q: float")
    .Input("events: int32")
    .Input("offsets: int32")
    .Attr("bars_seen: bool")
    .Output("loss: float")
    .Output("of_queries: float")
    .Output("of_items: float");

struct BestItems : NoAttrs {
  void Run(const Call& call) const {
    const auto queries = call.In<float>(0, 3), items = call.In<float>(1, 2);
    const auto barred = call.In<int32_t>(3);
    const Lists users = ListsOf(call.In<int32_t>(4), barred.size());
    const int64_t interests = call.tensor(0).dim_size(1), dim = call.tensor(0).dim_size(2);
    const int64_t top = call.Scalar<int32_t>(5);
    const BestProducts search{queries, items, call.In<bool>(2), barred, users, interests, dim, top};
    search.Run(call.Out<int32_t>(0, {users.rows, top}).data(),
               call.Out<float>(1, {users.rows, top}).data(), call.parallel());
  }
};

ZOO_OP(BestItems)
    .Input("queries: float")
    .Input("items: float")
    .Input("allowed: bool")
    .Input("barred: int32")
    .Input("offsets: int32")
    .Input("top: int32")
    .Output("places: int32")
    .Output("scores: float");

}  // namespace
}  // namespace zoo
