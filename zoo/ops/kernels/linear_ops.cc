// Ops that train linear models, and the losses of ranking.
#include <numeric>

#include "zoo/ops/core/online.h"
#include "zoo/ops/core/sample_cache.h"
#include "zoo/ops/kernels/table_resource.h"

namespace zoo {
namespace {

// These ops start with a batch's samples, in N parts.
struct OnSamples {
  OnSamples(tf::OpKernelConstruction* setup)
      : features(Attr<std::vector<int>>(setup, "features")),
        salts(Attr<std::vector<int64_t>>(setup, "salts")),
        vocabularies(Attr<std::vector<int32_t>>(setup, "vocabularies")),
        parts(Attr<int>(setup, "N")) {
    Require(
        int(features.size()) == parts && *std::min_element(features.begin(), features.end()) > 0,
        "each part needs its number of features");
    const size_t total = std::accumulate(features.begin(), features.end(), size_t{0});
    Require(salts.size() == total && vocabularies.size() == total,
            "each feature needs a salt and a vocabulary");
  }

  LinearSamples Read(const Call& call) const {
    LinearSamples samples{{}, call.In<float>(4 * parts), call.In<float>(4 * parts + 1)};
    Require(samples.weights.size() == samples.size(), "each label needs a weight");
    for (int part = 0, first = 0; part < parts; first += features[part++]) {
      const auto ids = call.In<int64_t>(part);
      const auto offsets = call.In<int32_t>(parts + part);
      const Lists lists(offsets, features[part], (offsets.size() - 1) / features[part], ids.size());
      samples.parts.push_back({lists, ids.data(), call.In<float>(2 * parts + part),
                               call.In<int32_t>(3 * parts + part), &salts[first],
                               &vocabularies[first]});
      samples.parts.back().Check(samples.size());
    }
    return samples;
  }

  // The number of one of the op's own inputs.
  int Own(int input) const { return 4 * parts + 2 + input; }

  std::vector<int> features;
  std::vector<int64_t> salts;
  std::vector<int32_t> vocabularies;
  int parts;
};

#define ZOO_SAMPLES_OP(Op)         \
  ZOO_OP(Op)                       \
      .Input("ids: N * int64")     \
      .Input("offsets: N * int32") \
      .Input("values: N * float")  \
      .Input("row_of: N * int32")  \
      .Input("labels: float")      \
      .Input("weights: float")     \
      .Attr("N: int >= 1")         \
      .Attr("features: list(int)") \
      .Attr("salts: list(int)")    \
      .Attr("vocabularies: list(int)")

struct LearnOnline : OnSamples {
  LearnOnline(tf::OpKernelConstruction* setup)
      : OnSamples(setup),
        loss(Attr<std::string>(setup, "loss")),
        intercept(Attr<bool>(setup, "intercept")) {}

  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(Own(0));
    const LinearSamples samples = Read(call);
    const OnlineRule rule{call.Scalar<float>(Own(4)), call.Scalar<int64_t>(Own(2)),
                          call.Scalar<int64_t>(Own(3)), intercept};
    float* scores = call.Out<float>(0, {samples.size()}).data();
    const OnlineResult result = zoo::LearnOnline(samples, call.In<int64_t>(Own(1)), loss, rule,
                                                 *table, scores, call.parallel());
    call.Out<float>(1, {})[0] = result.loss;
    call.Out<float>(2, {})[0] = result.moved;
    call.Out<int64_t>(3, {})[0] = result.updates;
  }

  GroupLoss loss;
  bool intercept;
};

ZOO_SAMPLES_OP(LearnOnline)
    .Input("table: resource")
    .Input("groups: int64")
    .Input("step: int64")
    .Input("updates_done: int64")
    .Input("learning_rate: float")
    .Attr("loss: string")
    .Attr("intercept: bool")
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
    std::lock_guard<std::mutex> hold(cache->lock);
    cache->Add(Read(call));
    call.Out<int64_t>(0, {})[0] = cache->distinct_keys();
  }
};

ZOO_SAMPLES_OP(CacheSamples).Input("cache: resource").Output("distinct_keys: int64");

struct SealCache : NoAttrs {
  void Run(const Call& call) const {
    const auto cache = call.Find<CacheResource>(0);
    std::lock_guard<std::mutex> hold(cache->lock);
    const Unknowns unknowns =
        cache->Seal(call.Scalar<float>(1), call.In<int64_t>(2), call.Scalar<bool>(3));
    call.Out(0, unknowns.keys);
    call.Out(1, unknowns.vocabularies);
    call.Out(2, unknowns.counts);
    call.Out(3, unknowns.squares);
    call.Out(4, unknowns.reaches);
  }
};

ZOO_OP(SealCache)
    .Input("cache: resource")
    .Input("l1: float")
    .Input("unpenalised: int64")
    .Input("with_reaches: bool")
    .Output("keys: int64")
    .Output("vocabularies: int32")
    .Output("counts: int32")
    .Output("squares: float")
    .Output("reaches: float");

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
