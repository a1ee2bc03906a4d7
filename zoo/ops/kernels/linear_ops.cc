// Ops that train linear models, and the losses of ranking.
#include "zoo/ops/core/online.h"
#include "zoo/ops/core/sample_cache.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {
namespace {

// These ops start with a batch's samples, in N parts.
struct OnSamples {
  OnSamples(tf::OpKernelConstruction* setup)
      : features(Attr<std::vector<int>>(setup, "features")), parts(Attr<int>(setup, "N")) {
    Require(int(features.size()) == parts, "each part needs its number of features");
  }

  LinearSamples Read(const Call& call, int64_t keys) const {
    LinearSamples samples{{}, call.In<float>(4 * parts), call.In<float>(4 * parts + 1)};
    Require(samples.weights.size() == samples.size(), "each label needs a weight");
    for (int part = 0; part < parts; ++part) {
      const auto positions = call.In<int32_t>(part), offsets = call.In<int32_t>(parts + part);
      const int64_t rows = (offsets.size() - 1) / std::max(features[part], 1);
      samples.parts.emplace_back(Lists(offsets, features[part], rows, positions.size()), positions,
                                 call.In<float>(2 * parts + part),
                                 call.In<int32_t>(3 * parts + part), keys, samples.size());
    }
    return samples;
  }

  // The number of one of the op's own inputs.
  int Own(int input) const { return 4 * parts + 2 + input; }

  std::vector<int> features;
  int parts;
};

#define ZOO_SAMPLES_OP(Op)           \
  ZOO_OP(Op)                         \
      .Input("positions: N * int32") \
      .Input("offsets: N * int32")   \
      .Input("values: N * float")    \
      .Input("row_of: N * int32")    \
      .Input("labels: float")        \
      .Input("weights: float")       \
      .Attr("N: int >= 1")           \
      .Attr("features: list(int)")

struct LearnOnline : OnSamples {
  LearnOnline(tf::OpKernelConstruction* setup)
      : OnSamples(setup),
        loss(Attr<std::string>(setup, "loss")),
        learning_rate(Attr<float>(setup, "learning_rate")) {
    const auto settings = Attr<std::vector<float>>(setup, "settings");
    Require(settings.size() == RowOptimizer::kNumSettings, "wrong number of settings");
    optimizer = RowOptimizer::Named(Attr<std::string>(setup, "optimizer"), settings.data());
  }

  void Run(const Call& call) const {
    const auto before = call.In<float>(Own(1), 2);
    const tf::Tensor& state = call.tensor(Own(1));
    Require(state.dim_size(1) == 1 + optimizer.slots(), "the state does not fit the optimizer");
    const LinearSamples samples = Read(call, state.dim_size(0));
    const auto intercept = call.In<int32_t>(Own(2));
    const OnlineRule rule{optimizer, learning_rate, call.Scalar<int64_t>(Own(3)),
                          intercept.empty() ? -1 : intercept[0]};
    const OnlineResult result = zoo::LearnOnline(samples, call.In<int64_t>(Own(0)), loss, rule,
                                                 before, call.OutLike<float>(0, state).data(),
                                                 call.Out<float>(1, {samples.size()}).data());
    call.Out<float>(2, {})[0] = result.loss;
    call.Out<float>(3, {})[0] = result.moved;
    call.Out<int64_t>(4, {})[0] = result.updates;
  }

  GroupLoss loss;
  float learning_rate;
  RowOptimizer optimizer;
};

ZOO_SAMPLES_OP(LearnOnline)
    .Input("groups: int64")
    .Input("state: float")
    .Input("intercept: int32")
    .Input("updates_done: int64")
    .Attr("loss: string")
    .Attr("optimizer: string")
    .Attr("settings: list(float)")
    .Attr("learning_rate: float")
    .Output("new_state: float")
    .Output("scores: float")
    .Output("summed_loss: float")
    .Output("moved: float")
    .Output("updates: int64");

struct RankLoss {
  RankLoss(tf::OpKernelConstruction* setup) : loss(Attr<std::string>(setup, "loss")) {}

  void Run(const Call& call) const {
    const auto scores = call.In<float>(0), grades = call.In<float>(1), weights = call.In<float>(2);
    const auto groups = call.In<int64_t>(3);
    const int64_t size = scores.size();
    Require(grades.size() == size && weights.size() == size && groups.size() == size,
            "each score needs a grade, a weight and a group");
    const auto slopes = call.Out<float>(1, {size});
    GroupLoss of_group = loss;
    double total = 0;
    for (int64_t begin = 0, end; begin < size; begin = end) {
      end = loss.End(groups, begin);
      total += of_group(scores.subspan(begin, end - begin), &grades[begin], &weights[begin],
                        &slopes[begin]);
    }
    call.Out<float>(0, {})[0] = total;
  }

  GroupLoss loss;
};

ZOO_OP(RankLoss)
    .Input("scores: float")
    .Input("grades: float")
    .Input("weights: float")
    .Input("groups: int64")
    .Attr("loss: string")
    .Output("summed_loss: float")
    .Output("slopes: float");

struct CacheResource : tf::ResourceBase, SampleCache {
  using SampleCache::SampleCache;
  std::string DebugString() const override { return "zoo.SampleCache"; }
  std::mutex lock;
};

struct CreateCache : NoAttrs {
  void Run(const Call& call) const { call.Own(0, new CacheResource(call.Scalar<tf::tstring>(0))); }
};

ZOO_OP(CreateCache).Input("folder: string").Output("cache: resource");

struct CacheSamples : OnSamples {
  void Run(const Call& call) const {
    const auto cache = call.Find<CacheResource>(Own(0));
    const auto keys = call.In<int64_t>(Own(1));
    const auto vocabularies = call.In<int32_t>(Own(2)), counts = call.In<int32_t>(Own(3));
    Require(vocabularies.size() == keys.size() && counts.size() == keys.size(),
            "each key needs a vocabulary and a count");
    const LinearSamples samples = Read(call, keys.size());
    std::lock_guard<std::mutex> hold(cache->lock);
    cache->Add(samples, keys, vocabularies.data(), counts.data());
    call.Out<int64_t>(0, {})[0] = cache->distinct_keys();
  }
};

ZOO_SAMPLES_OP(CacheSamples)
    .Input("cache: resource")
    .Input("keys: int64")
    .Input("vocabularies: int32")
    .Input("counts: int32")
    .Output("distinct_keys: int64");

struct SealCache : NoAttrs {
  void Run(const Call& call) const {
    const auto cache = call.Find<CacheResource>(0);
    std::lock_guard<std::mutex> hold(cache->lock);
    const Unknowns unknowns = cache->Seal(call.Scalar<float>(1), call.In<int64_t>(2));
    call.Out(0, unknowns.keys);
    call.Out(1, unknowns.vocabularies);
    call.Out(2, unknowns.counts);
    call.Out(3, unknowns.squares);
  }
};

ZOO_OP(SealCache)
    .Input("cache: resource")
    .Input("l1: float")
    .Input("unpenalised: int64")
    .Output("keys: int64")
    .Output("vocabularies: int32")
    .Output("counts: int32")
    .Output("squares: float");

struct CachePass : NoAttrs {
  void Run(const Call& call) const {
    const auto cache = call.Find<CacheResource>(0);
    const auto weights = call.In<float>(1);
    float* gradient = call.Out<float>(1, {weights.size()}).data();
    std::lock_guard<std::mutex> hold(cache->lock);
    call.Out<double>(0, {})[0] =
        cache->Pass(weights, gradient, call.Scalar<int32_t>(2), call.parallel());
  }
};

ZOO_OP(CachePass)
    .Input("cache: resource")
    .Input("weights: float")
    .Input("lanes: int32")
    .Output("summed_loss: double")
    .Output("gradient: float");

}  // namespace
}  // namespace zoo
