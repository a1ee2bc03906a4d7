// Ops on a Table.
#include "zoo/ops/core/table.h"
#include "zoo/ops/kernels/glue.h"
#include "zoo/ops/kernels/tfra_table.h"

namespace zoo {
namespace {

struct TableResource : tf::ResourceBase, Table {
  using Table::Table;
  std::string DebugString() const override { return "zoo.Table"; }
};

struct CreateTable {
  CreateTable(tf::OpKernelConstruction* setup) : layout(ReadLayout(setup)) {}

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
    return RowLayout(parts, Attr<int64_t>(setup, "seed"));
  }

  void Run(const Call& call) const {
    using tf::lookup::LookupInterface;
    std::vector<std::unique_ptr<Store>> stores;
    for (int i = 0; i < call.context()->num_inputs(); ++i) {
      // Taken out of TensorFlow's registry, the hash table lives exactly as long as the Table.
      const tf::ResourceHandle& handle = call.In<tf::ResourceHandle>(i, 0)[0];
      tf::ResourceMgr* registry = call.context()->resource_manager();
      LookupInterface* found = nullptr;
      Check(registry->Lookup(handle.container(), handle.name(), &found));
      tf::core::RefCountPtr<LookupInterface> hash_table(found);
      Check(registry->Delete<LookupInterface>(handle.container(), handle.name()));
      auto rows = std::make_unique<TfraTable>(std::move(hash_table), layout.words());
      stores.push_back(std::make_unique<CachedStore>(std::move(rows), layout.words()));
    }
    call.Own(0, new TableResource(layout, std::move(stores)));
  }

  RowLayout layout;
};

ZOO_OP(CreateTable)
    .Input("hash_tables: N * resource")
    .Attr("N: int >= 1")
    .Attr("widths: list(int)")
    .Attr("init_scales: list(float)")
    .Attr("optimizers: list(string)")
    .Attr("settings: list(float)")
    .Attr("seed: int")
    .Output("table: resource");

struct Pull {
  Pull(tf::OpKernelConstruction* setup) : training(Attr<bool>(setup, "training")) {}

  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const auto keys = call.In<int64_t>(1);
    const auto& parts = table->layout().parts();
    Require(call.context()->num_outputs() == int(parts.size()), "wrong number of parts");
    std::vector<float*> outputs;
    for (const RowPart& part : parts) {
      outputs.push_back(call.Out<float>(outputs.size(), {keys.size(), part.width}).data());
    }
    table->Pull(keys, training, outputs, call.parallel());
  }

  bool training;
};

ZOO_OP(Pull)
    .Input("table: resource")
    .Input("keys: int64")
    .Attr("training: bool")
    .Attr("parts: int >= 1")
    .Output("weights: parts * float");

struct Push : NoAttrs {
  void Run(const Call& call) const {
    constexpr int kFirstGradient = 6;
    const auto table = call.Find<TableResource>(0);
    const auto keys = call.In<int64_t>(1);
    const auto vocabularies = call.In<int32_t>(2), counts = call.In<int32_t>(3);
    const auto rates = call.In<float>(4);
    const auto& parts = table->layout().parts();
    Require(vocabularies.size() == keys.size() && counts.size() == keys.size(),
            "each key needs a vocabulary and a count");
    Require(rates.size() == int64_t(parts.size()) &&
                call.context()->num_inputs() == kFirstGradient + rates.size(),
            "each part needs a learning rate and a gradient");
    Gradients gradients{keys, vocabularies.data(), counts.data(),
                        {},   rates.data(),        call.Scalar<int64_t>(5)};
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto gradient = call.In<float>(kFirstGradient + i, 2);
      Require(gradient.size() == keys.size() * parts[i].width, "gradient ", i, " must be [",
              keys.size(), ", ", parts[i].width, "]");
      gradients.parts.push_back(gradient.data());
    }
    call.Out<float>(0, {})[0] = table->Push(gradients, call.parallel());
  }
};

ZOO_OP(Push)
    .Input("table: resource")
    .Input("keys: int64")
    .Input("vocabularies: int32")
    .Input("counts: int32")
    .Input("learning_rates: float")
    .Input("step: int64")
    .Input("gradients: parts * float")
    .Attr("parts: int >= 1")
    .Output("moved: float");

struct TableSizes : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const auto sizes = call.Out<int64_t>(0, {table->partitions()});
    for (int i = 0; i < table->partitions(); ++i) {
      table->WithStore(i, [&](Store& store) { sizes[i] = store.size(); });
    }
  }
};

ZOO_OP(TableSizes).Input("table: resource").Output("sizes: int64");

struct ScanPartition : NoAttrs {
  void Run(const Call& call) const {
    call.Find<TableResource>(0)->WithStore(call.Scalar<int32_t>(1), [](Store& store) {
      static_cast<TfraTable&>(static_cast<CachedStore&>(store).Flushed()).Export();
    });
  }
};

ZOO_OP(ScanPartition)
    .Input("table: resource")
    .Input("partition: int32")
    .Output("keys: int64")
    .Output("values: float");

struct WriteRows : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const auto keys = call.In<int64_t>(1);
    const auto rows = call.In<float>(2, 2);
    const int words = table->layout().words();
    Require(rows.size() == keys.size() * words, "rows must be [", keys.size(), ", ", words, "]");
    table->Write(keys, rows.data(), call.parallel());
  }
};

ZOO_OP(WriteRows).Input("table: resource").Input("keys: int64").Input("rows: float");

struct ClearTable : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    for (int i = 0; i < table->partitions(); ++i) {
      table->WithStore(i, [](Store& store) { store.Clear(); });
    }
  }
};

ZOO_OP(ClearTable).Input("table: resource");

}  // namespace
}  // namespace zoo
