// Ops that make a Table, and give it room.
#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/kernels/table_resource.h"
#include "zoo/ops/kernels/tfra_table.h"

namespace zoo {
namespace {

// Taken out of TensorFlow's registry, the hash table lives exactly as long as the store.
std::unique_ptr<HashTable> HashTableAt(const Call& call, int input, int words, int64_t room) {
  using tf::lookup::LookupInterface;
  const tf::ResourceHandle& handle = call.In<tf::ResourceHandle>(input, 0)[0];
  tf::ResourceMgr* registry = call.context()->resource_manager();
  LookupInterface* found = nullptr;
  Check(registry->Lookup(handle.container(), handle.name(), &found));
  tf::core::RefCountPtr<LookupInterface> hash_table(found);
  Check(registry->Delete<LookupInterface>(handle.container(), handle.name()));
  return std::make_unique<TfraTable>(std::move(hash_table), words, room);
}

struct CreateTable {
  CreateTable(tf::OpKernelConstruction* setup)
      : layout(ReadLayout(setup)),
        flat(Attr<int>(setup, "flat_partitions")),
        seed(Attr<int64_t>(setup, "seed")),
        filter_bytes(Attr<int64_t>(setup, "filter_bytes")) {
    const auto counts = Attr<std::vector<int>>(setup, "admit_counts");
    const auto probabilities = Attr<std::vector<float>>(setup, "admit_probabilities");
    Require(counts.size() == probabilities.size(),
            "each vocabulary needs a count and a probability");
    for (size_t i = 0; i < counts.size(); ++i) rules.push_back({counts[i], probabilities[i]});
  }

  static RowLayout ReadLayout(tf::OpKernelConstruction* setup) {
    const auto widths = Attr<std::vector<int>>(setup, "widths");
    const auto scales = Attr<std::vector<float>>(setup, "init_scales");
    const auto rules = Attr<std::vector<std::string>>(setup, "optimizers");
    const auto settings = Attr<std::vector<float>>(setup, "settings");
    constexpr int kEach = RowOptimizer::kNumSettings;
    Require(scales.size() == widths.size() && rules.size() == widths.size() &&
                settings.size() == widths.size() * kEach,
            "the parts' attributes differ in length");
    std::vector<RowPart> parts;
    for (size_t i = 0; i < widths.size(); ++i) {
      parts.push_back({widths[i], scales[i], RowOptimizer::Named(rules[i], &settings[i * kEach])});
    }
    return RowLayout(parts, Attr<int64_t>(setup, "seed"), Attr<std::vector<int>>(setup, "frozen"));
  }

  void Run(const Call& call) const {
    std::vector<std::unique_ptr<Store>> stores;
    for (int i = 0; i < call.context()->num_inputs(); ++i) {
      const int words = layout.words();
      stores.push_back(std::make_unique<CachedStore>(HashTableAt(call, i, words, 0), words));
    }
    for (int i = 0; i < flat; ++i) stores.push_back(std::make_unique<FlatStore>(layout.words()));
    Require(!stores.empty(), "a table needs a partition");
    std::unique_ptr<Admission> admission;
    if (!rules.empty()) admission.reset(new Admission(rules, filter_bytes, stores.size(), seed));
    call.Own(0, new TableResource(layout, std::move(stores), std::move(admission)));
  }

  RowLayout layout;
  int flat;
  int64_t seed, filter_bytes;
  std::vector<AdmissionRule> rules;
};

// A partition for each of TFRA's hash tables, or else flat ones.
ZOO_OP(CreateTable)
    .Input("hash_tables: N * resource")
    .Attr("N: int >= 0")
    .Attr("flat_partitions: int >= 0")
    .Attr("widths: list(int)")
    .Attr("init_scales: list(float)")
    .Attr("optimizers: list(string)")
    .Attr("settings: list(float)")
    .Attr("seed: int")
    .Attr("frozen: list(int) = []")
    .Attr("admit_counts: list(int) = []")
    .Attr("admit_probabilities: list(float) = []")
    .Attr("filter_bytes: int = 0")
    .Output("table: resource");

struct Reserve : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const int64_t each = call.Scalar<int64_t>(1);
    for (int i = 0; i < table->partitions(); ++i) {
      table->WithStore(i, [&](Store& store) {
        auto* cached = dynamic_cast<CachedStore*>(&store);
        cached ? cached->Reserve(each, call.Scalar<bool>(2))
               : dynamic_cast<FlatStore&>(store).Reserve(each);
      });
    }
  }
};

// Makes room for `rows` in each empty partition: in the flat store, or in the cache of TFRA's.
ZOO_OP(Reserve).Input("table: resource").Input("rows: int64").Input("caches_all: bool");

struct Populate : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    for (int i = 0; i < table->partitions(); ++i) {
      Span<char> memory;
      table->WithStore(i, [&](Store& store) {
        auto* cached = dynamic_cast<CachedStore*>(&store);
        memory = cached ? cached->reserved() : dynamic_cast<FlatStore&>(store).reserved();
      });
      Pages::Populate(memory);
    }
  }
};

// Has the system supply that room now. Training may go on meanwhile.
ZOO_OP(Populate).Input("table: resource");

struct OfferHashTable : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    auto offered = HashTableAt(call, 2, table->layout().words(), call.Scalar<int64_t>(3));
    table->WithStore(call.Scalar<int32_t>(1), [&](Store& store) {
      if (auto* cached = dynamic_cast<CachedStore*>(&store)) cached->SwapIfUnused(offered);
    });
  }
};

// A partition takes it, unless rows have already been written to its own. It was made with `room`.
ZOO_OP(OfferHashTable)
    .Input("table: resource")
    .Input("partition: int32")
    .Input("hash_table: resource")
    .Input("room: int64");

}  // namespace
}  // namespace zoo
