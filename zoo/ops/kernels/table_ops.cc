// Ops that read and change a Table's rows.
#include "zoo/ops/core/flat_store.h"
#include "zoo/ops/core/merging.h"
#include "zoo/ops/kernels/table_resource.h"
#include "zoo/ops/kernels/tfra_table.h"

namespace zoo {
namespace {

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
    const auto rates = call.In<float>(5);
    const auto& parts = table->layout().parts();
    Require(rates.size() == int64_t(parts.size()) &&
                call.context()->num_inputs() == kFirstGradient + rates.size(),
            "each part needs a learning rate and a gradient");
    Gradients gradients{UsesOf(call), {}, rates.data()};
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto gradient = call.In<float>(kFirstGradient + i, 2);
      Require(gradient.size() == keys.size() * parts[i].width, "gradient ", i, " must be [",
              keys.size(), ", ", parts[i].width, "]");
      gradients.parts.push_back(gradient.data());
    }
    call.Out<float>(0, {})[0] = table->Push(gradients, call.parallel());
  }
};

ZOO_PUSH_OP(Push)
    .Input("learning_rates: float")
    .Input("gradients: parts * float")
    .Attr("parts: int >= 1")
    .Output("moved: float");

struct PullState : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const auto keys = call.In<int64_t>(1);
    const auto state = call.Out<float>(0, {keys.size(), table->layout().state_words()});
    table->PullState(keys, state.data(), call.Out<uint32_t>(1, {keys.size()}).data(),
                     call.parallel());
  }
};

ZOO_OP(PullState)
    .Input("table: resource")
    .Input("keys: int64")
    .Output("state: float")
    .Output("counts: uint32");

struct PushState : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const Uses uses = UsesOf(call);
    const auto state = call.In<float>(5, 2);
    Require(state.size() == uses.keys.size() * table->layout().state_words(),
            "the state does not fit the keys and the table");
    table->PushState(uses, state.data(), call.parallel());
  }
};

ZOO_PUSH_OP(PushState).Input("state: float");

struct MergeChanges : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const Uses uses = UsesOf(call);
    const auto state = call.In<float>(5, 2);
    const auto seen = call.In<uint32_t>(6);
    Require(seen.size() == uses.keys.size() &&
                state.size() == seen.size() * table->layout().state_words(),
            "the changes do not fit the keys and the table");
    const Changes changes{uses,
                          state.data(),
                          seen.data(),
                          call.Scalar<int64_t>(7),
                          call.Scalar<float>(8),
                          call.Scalar<float>(9),
                          call.Scalar<int32_t>(10)};
    zoo::MergeChanges(changes, *table, call.parallel());
  }
};

ZOO_PUSH_OP(MergeChanges)
    .Input("changes: float")
    .Input("counts_seen: uint32")
    .Input("overlaps: int64")
    .Input("rate: float")
    .Input("curvature: float")
    .Input("unpenalised: int32");

struct AddCounts : NoAttrs {
  void Run(const Call& call) const {
    const Uses uses = UsesOf(call);
    const auto counts = call.In<float>(5, 2), half_lives = call.In<float>(6);
    Require(counts.size() == 2 * uses.keys.size() && half_lives.size() == uses.keys.size(),
            "each key needs two counts and a half-life");
    AddDecayedCounts(uses, counts.data(), half_lives.data(), call.Scalar<float>(7),
                     *call.Find<TableResource>(0), call.parallel());
  }
};

ZOO_PUSH_OP(AddCounts).Input("added: float").Input("half_lives: float").Input("now: float");

struct EraseRows : NoAttrs {
  void Run(const Call& call) const {
    call.Find<TableResource>(0)->Erase(call.In<int64_t>(1), call.parallel());
  }
};

ZOO_OP(EraseRows).Input("table: resource").Input("keys: int64");

struct HasRows : NoAttrs {
  void Run(const Call& call) const {
    const auto keys = call.In<int64_t>(1);
    call.Find<TableResource>(0)->Has(keys, call.Out<bool>(0, {keys.size()}).data(),
                                     call.parallel());
  }
};

ZOO_OP(HasRows).Input("table: resource").Input("keys: int64").Output("found: bool");

Admission& AdmissionOf(const Table& table) {
  Require(table.admission() != nullptr, "this table admits every key");
  return *table.admission();
}

struct Admissions : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const auto& tallies = AdmissionOf(*table).tallies();
    int64_t* out = call.Out<int64_t>(0, {int64_t(tallies.size()), 2}).data();
    for (const Admission::Tally& tally : tallies)
      *out++ = tally.admitted, *out++ = tally.refused_uses;
  }
};

ZOO_OP(Admissions).Input("table: resource").Output("tallies: int64");

struct SwapFilter : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const Table::Locked locked = table->Lock();
    const Span<uint8_t> filter = AdmissionOf(*table).filter();
    const auto given = call.In<uint8_t>(1);
    Require(given.empty() || given.size() == filter.size(), "the filter has another size");
    std::copy(filter.begin(), filter.end(), call.Out<uint8_t>(0, {filter.size()}).begin());
    std::copy(given.begin(), given.end(), filter.begin());
  }
};

// Gives the admission's counters, and sets them unless `counters` is empty.
ZOO_OP(SwapFilter).Input("table: resource").Input("counters: uint8").Output("before: uint8");

struct CountFlatNonzeros : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    const auto counts = call.Out<int64_t>(0, {table->partitions()});
    call.parallel()(counts.size(), [&](int64_t partition) {
      table->WithStore(partition, [&](Store& store) {
        counts[partition] = dynamic_cast<FlatStore&>(store).CountNonzero(kHeaderWords);
      });
    });
  }
};

ZOO_OP(CountFlatNonzeros).Input("table: resource").Output("counts: int64");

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

struct WriteBack : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    call.parallel()(table->partitions(), [&](int64_t partition) {
      table->WithStore(partition, [](Store& store) {
        if (auto* cached = dynamic_cast<CachedStore*>(&store)) cached->Flushed();
      });
    });
  }
};

ZOO_OP(WriteBack).Input("table: resource");

struct ScanPartition : NoAttrs {
  void Run(const Call& call) const {
    const auto table = call.Find<TableResource>(0);
    table->WithStore(call.Scalar<int32_t>(1), [&](Store& store) {
      if (const auto* flat = dynamic_cast<FlatStore*>(&store)) {
        flat->Export(call.Out<int64_t>(0, {store.size()}).data(),
                     call.Out<float>(1, {store.size(), table->layout().words()}).data());
      } else {
        CachedStore& cached = static_cast<CachedStore&>(store);
        static_cast<TfraTable&>(cached.Flushed()).Export();
        cached.Refilter(Values<int64_t>(*call.context()->mutable_output(0)));
      }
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

struct EmptyAllTables : NoAttrs {
  void Run(const Call&) const {
    std::lock_guard<std::mutex> hold(TableResource::all_lock);
    for (TableResource* table : TableResource::all) {
      table->ReplaceStores([&] { return std::make_unique<FlatStore>(table->layout().words()); });
    }
  }
};

// A server would otherwise keep a lost coordinator's rows beside the restored ones.
ZOO_OP(EmptyAllTables).SetIsStateful();

}  // namespace
}  // namespace zoo
