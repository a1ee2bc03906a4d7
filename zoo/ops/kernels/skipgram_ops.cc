// Ops that walk graphs, read corpora and train skip-gram.
#include "zoo/ops/core/skipgram.h"
#include "zoo/ops/core/walks.h"
#include "zoo/ops/core/windows.h"
#include "zoo/ops/kernels/table_resource.h"

namespace zoo {
namespace {

struct GraphResource : tf::ResourceBase, Graph {
  using Graph::Graph;
  std::string DebugString() const override { return "zoo.Graph"; }
};

struct CreateGraph : NoAttrs {
  void Run(const Call& call) const {
    call.Own(0, new GraphResource(call.Scalar<int32_t>(0), call.In<int64_t>(1), call.In<int32_t>(2),
                                  call.In<double>(3)));
  }
};

ZOO_OP(CreateGraph)
    .Input("types: int32")
    .Input("starts: int64")
    .Input("neighbours: int32")
    .Input("weights: double")
    .Output("graph: resource");

struct Walk : NoAttrs {
  void Run(const Call& call) const {
    constexpr int64_t kWalksPerTask = 256;
    const auto graph = call.Find<GraphResource>(0);
    const auto nodes = call.In<int32_t>(1), metapath = call.In<int32_t>(2);
    const int64_t length = call.Scalar<int32_t>(3);
    const int64_t seed = call.Scalar<int64_t>(4), first = call.Scalar<int64_t>(5);
    const auto walks = call.Out<int32_t>(0, {nodes.size(), length});
    call.parallel()(CeilDiv(nodes.size(), kWalksPerTask), [&](int64_t task) {
      const int64_t end = std::min((task + 1) * kWalksPerTask, nodes.size());
      for (int64_t i = task * kWalksPerTask; i < end; ++i) {
        graph->Walk(nodes[i], metapath, Random(seed, first + i), walks.subspan(i * length, length));
      }
    });
  }
};

// A walk depends only on the seed and on its number, which counts from `first`.
ZOO_OP(Walk)
    .Input("graph: resource")
    .Input("nodes: int32")
    .Input("metapath: int32")
    .Input("length: int32")
    .Input("seed: int64")
    .Input("first: int64")
    .Output("walks: int32");

struct ReadCorpus : NoAttrs {
  void Run(const Call& call) const {
    call.Out(0, zoo::ReadCorpus(call.Scalar<tf::tstring>(0), call.Scalar<tf::tstring>(1),
                                call.In<int64_t>(2), call.In<int64_t>(3)));
  }
};

ZOO_OP(ReadCorpus)
    .Input("index_path: string")
    .Input("data_path: string")
    .Input("begins: int64")
    .Input("ends: int64")
    .Output("elements: int32");

struct SamplerResource : tf::ResourceBase, WindowSampler {
  using WindowSampler::WindowSampler;
  std::string DebugString() const override { return "zoo.WindowSampler"; }
};

struct CreateSampler : NoAttrs {
  void Run(const Call& call) const {
    AliasTables noise(call.In<int64_t>(3), call.In<int32_t>(4), call.In<double>(5));
    call.Own(0, new SamplerResource(call.In<int32_t>(0), call.In<float>(1), call.In<int32_t>(2),
                                    std::move(noise)));
  }
};

ZOO_OP(CreateSampler)
    .Input("token_of: int32")
    .Input("keep: float")
    .Input("noise_of: int32")
    .Input("noise_starts: int64")
    .Input("noise_tokens: int32")
    .Input("noise_weights: double")
    .Output("sampler: resource");

struct DrawWindows : NoAttrs {
  void Run(const Call& call) const {
    const Windows drawn = call.Find<SamplerResource>(0)->Draw(
        call.In<int32_t>(1), call.Scalar<int32_t>(2), call.Scalar<int32_t>(3),
        Random(call.Scalar<int64_t>(4), call.Scalar<int64_t>(5)));
    int output = 0;
    for (const auto* field : {&drawn.distinct, &drawn.counts, &drawn.tokens, &drawn.reaches,
                              &drawn.noise, &drawn.noise_at}) {
      call.Out(output++, *field);
    }
  }
};

ZOO_OP(DrawWindows)
    .Input("sampler: resource")
    .Input("elements: int32")
    .Input("window: int32")
    .Input("negatives: int32")
    .Input("seed: int64")
    .Input("stream: int64")
    .Output("distinct: int32")
    .Output("counts: int32")
    .Output("tokens: int32")
    .Output("reaches: int32")
    .Output("noise: int32")
    .Output("noise_at: int32");

struct LearnSkipGram : NoAttrs {
  void Run(const Call& call) const {
    const SkipGramBlock block{UsesOf(call),        call.In<int32_t>(5),    call.In<int32_t>(6),
                              call.In<int32_t>(7), call.In<int32_t>(8),    call.Scalar<int32_t>(9),
                              call.In<float>(10),  call.Scalar<float>(11), call.Scalar<float>(12)};
    const SkipGramResult result =
        zoo::LearnSkipGram(block, *call.Find<TableResource>(0), call.parallel());
    call.Out<double>(0, {})[0] = result.loss;
    call.Out<int64_t>(1, {})[0] = result.pairs;
    call.Out<float>(2, {})[0] = result.moved;
  }
};

ZOO_PUSH_OP(LearnSkipGram)
    .Input("tokens: int32")
    .Input("reaches: int32")
    .Input("noise: int32")
    .Input("noise_at: int32")
    .Input("negatives: int32")
    .Input("log_expected: float")
    .Input("first_rate: float")
    .Input("last_rate: float")
    .Output("summed_loss: double")
    .Output("pairs: int64")
    .Output("moved: float");

}  // namespace
}  // namespace zoo
