// Stateless ops on a Batch: taking, deduping and pooling its id lists, and preparing its numbers.
#include "zoo/ops/core/add_up.h"
#include "zoo/ops/core/dedupe.h"
#include "zoo/ops/core/lists.h"
#include "zoo/ops/core/numbers.h"
#include "zoo/ops/core/pool.h"
#include "zoo/ops/core/share.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {
namespace {

struct TakeLists {
  TakeLists(tf::OpKernelConstruction* setup)
      : features(Attr<int>(setup, "features")),
        single(Attr<std::vector<int>>(setup, "single")),
        ahead(Attr<bool>(setup, "ahead")) {}

  void Run(const Call& call) const {
    const auto ids = call.In<int64_t>(0);
    const auto weights = call.In<float>(2);
    const auto rows = call.In<int32_t>(4);
    Require(weights.empty() || weights.size() == ids.size(), "the weights do not fit the ids");
    const Lists source(call.In<int32_t>(1), features, call.Scalar<int32_t>(3), ids.size());
    const ParallelFor parallel = call.parallel(ahead);
    const TakenLists taken(source, rows, single, parallel);
    const TakenLists::Output to{call.Out<int64_t>(0, {taken.values()}).data(),
                                call.Out<int32_t>(1, {features * rows.size() + 1}).data(),
                                call.Out<float>(2, {weights.empty() ? 0 : taken.values()}).data()};
    taken.Write(ids.data(), weights, to, parallel);
  }

  int features;
  std::vector<int> single;
  bool ahead;
};

ZOO_OP(TakeLists)
    .Input("ids: int64")
    .Input("offsets: int32")
    .Input("weights: float")
    .Input("num_rows: int32")
    .Input("rows: int32")
    .Attr("features: int >= 0")
    .Attr("single: list(int) = []")
    .Attr("ahead: bool = false")
    .Output("taken_ids: int64")
    .Output("taken_offsets: int32")
    .Output("taken_weights: float");

struct TakeColumns {
  TakeColumns(tf::OpKernelConstruction* setup) : ahead(Attr<bool>(setup, "ahead")) {}

  void Run(const Call& call) const {
    const auto rows = call.In<int32_t>(0);
    std::vector<Column> columns;
    for (int i = 1; i < call.context()->num_inputs(); ++i) {
      const tf::Tensor& source = call.tensor(i);
      tf::TensorShape shape = source.shape();
      Require(shape.dims() > 0, "a column needs rows");
      shape.set_dim(0, rows.size());
      tf::Tensor* taken = nullptr;
      Check(call.context()->allocate_output(i - 1, shape, &taken));
      const int64_t words = taken->TotalBytes() / sizeof(float) / std::max<int64_t>(rows.size(), 1);
      columns.push_back({static_cast<const float*>(source.data()), source.dim_size(0), words,
                         static_cast<float*>(taken->data())});
    }
    zoo::TakeColumns(columns, rows, call.parallel(ahead));
  }

  bool ahead;
};

ZOO_OP(TakeColumns)
    .Input("rows: int32")
    .Input("columns: T")
    .Attr("T: list({float, int32, int64})")
    .Attr("ahead: bool = false")
    .Output("taken: T");

struct DistinctRows {
  DistinctRows(tf::OpKernelConstruction* setup) : features(Attr<int>(setup, "features")) {}

  void Run(const Call& call) const {
    const auto ids = call.In<int64_t>(0);
    const auto weights = call.In<float>(2), numbers = call.In<float>(3, 2);
    Require(weights.empty() || weights.size() == ids.size(), "the weights do not fit the ids");
    const Lists lists(call.In<int32_t>(1), features, call.tensor(3).dim_size(0), ids.size());
    const TableRows table{lists, ids.data(), weights, numbers.data(), call.tensor(3).dim_size(1)};
    int32_t* row_of = call.Out<int32_t>(1, {lists.rows}).data();
    call.Out(0, zoo::DistinctRows(table, row_of, call.parallel()));
  }

  int features;
};

ZOO_OP(DistinctRows)
    .Input("ids: int64")
    .Input("offsets: int32")
    .Input("weights: float")
    .Input("numbers: float")
    .Attr("features: int >= 0")
    .Output("firsts: int32")
    .Output("row_of: int32");

struct Dedupe {
  Dedupe(tf::OpKernelConstruction* setup)
      : tables(Attr<int>(setup, "N")),
        labels(Attr<std::vector<int32_t>>(setup, "labels")),
        ahead(Attr<bool>(setup, "ahead")) {}

  void Run(const Call& call) const {
    Deduper deduper;
    size_t first = 0;
    for (int table = 0; table < tables; ++table) {
      const auto ids = call.In<int64_t>(table);
      const auto salts = call.In<int64_t>(2 * tables + table);
      const auto repeats = call.In<int32_t>(3 * tables + table);
      const Lists lists(call.In<int32_t>(tables + table), salts.size(), repeats.size(), ids.size());
      Require(first + salts.size() <= labels.size(), "each feature needs a label");
      deduper.Add(lists, ids.data(), salts.data(), labels.data() + first, repeats.data(),
                  call.Out<int32_t>(3 + table, {ids.size()}).data());
      first += salts.size();
    }
    const int64_t keys = deduper.Find(call.parallel(ahead));
    deduper.Write({call.Out<int64_t>(0, {keys}).data(), call.Out<int32_t>(1, {keys}).data(),
                   call.Out<int32_t>(2, {keys}).data()},
                  call.parallel(ahead));
  }

  int tables;
  std::vector<int32_t> labels;
  bool ahead;
};

ZOO_OP(Dedupe)
    .Input("ids: N * int64")
    .Input("offsets: N * int32")
    .Input("salts: N * int64")
    .Input("repeats: N * int32")
    .Attr("N: int >= 1")
    .Attr("labels: list(int)")
    .Attr("ahead: bool = false")
    .Output("keys: int64")
    .Output("counts: int32")
    .Output("features: int32")
    .Output("index: N * int32");

// Pooling and its gradient share their first five inputs and their attributes.
struct Pooling {
  Pooling(tf::OpKernelConstruction* setup) {
    const auto names = Attr<std::vector<std::string>>(setup, "combiners");
    const auto lengths = Attr<std::vector<int>>(setup, "lengths");
    Require(names.size() == lengths.size(), "each combiner needs a length");
    for (size_t i = 0; i < names.size(); ++i) {
      combiners.push_back(Combiner::Named(names[i], lengths[i]));
    }
  }

  Pooler PoolerFor(const Call& call) const {
    call.In<float>(0, 2);
    const auto index = call.In<int32_t>(1);
    const Lists lists(call.In<int32_t>(2), combiners.size(), call.Scalar<int32_t>(4), index.size());
    return Pooler(lists, index, call.In<float>(3), combiners, call.tensor(0).dim_size(0),
                  call.tensor(0).dim_size(1));
  }

  std::vector<Combiner> combiners;
};

#define ZOO_POOLING_OP(Op)             \
  ZOO_OP(Op)                           \
      .Input("table: float")           \
      .Input("index: int32")           \
      .Input("offsets: int32")         \
      .Input("weights: float")         \
      .Input("num_rows: int32")        \
      .Attr("combiners: list(string)") \
      .Attr("lengths: list(int)")

struct Pool : Pooling {
  void Run(const Call& call) const {
    const Pooler pooler = PoolerFor(call);
    const auto pooled = call.Out<float>(0, {call.Scalar<int32_t>(4), pooler.width()});
    pooler.Forward(call.In<float>(0, 2).data(), pooled.data(), call.parallel());
  }
};

ZOO_POOLING_OP(Pool).Output("pooled: float");

struct PoolGrad : Pooling {
  void Run(const Call& call) const {
    const Pooler pooler = PoolerFor(call);
    const auto gradient = call.In<float>(5, 2);
    Require(gradient.size() == call.Scalar<int32_t>(4) * pooler.width(),
            "the gradient does not have the shape of the pooled output");
    const tf::Tensor& table = call.tensor(0);
    const auto result = call.Out<float>(0, {table.dim_size(0), table.dim_size(1)});
    pooler.Backward(gradient.data(), result.data(), call.parallel());
  }
};

ZOO_POOLING_OP(PoolGrad).Input("gradient: float").Output("table_gradient: float");

// The sums and their gradient share their first inputs.
struct Summing {
  Summing(tf::OpKernelConstruction* setup)
      : features(Attr<std::vector<int>>(setup, "features")), powers(Attr<int>(setup, "powers")) {
    Require(int(features.size()) == Attr<int>(setup, "N") && powers <= 2,
            "the attributes do not fit");
  }

  int RowsAt() const { return 1 + 3 * features.size(); }

  AddUp AddUpFor(const Call& call) const {
    const float* table = call.In<float>(0, 2).data();
    const int rows = call.Scalar<int32_t>(RowsAt()), count = features.size();
    AddUp sums(table, call.tensor(0).dim_size(0), call.tensor(0).dim_size(1), rows);
    for (int i = 0; i < count; ++i) {
      const auto index = call.In<int32_t>(1 + i);
      sums.Add(Lists(call.In<int32_t>(1 + count + i), features[i], rows, index.size()), index,
               call.In<float>(1 + 2 * count + i));
    }
    return sums;
  }

  std::vector<int> features;
  int powers;
};

#define ZOO_SUMMING_OP(Op)         \
  ZOO_OP(Op)                       \
      .Input("table: float")       \
      .Input("index: N * int32")   \
      .Input("offsets: N * int32") \
      .Input("weights: N * float") \
      .Input("num_rows: int32")    \
      .Attr("N: int >= 1")         \
      .Attr("features: list(int)") \
      .Attr("powers: int >= 1")

struct SumRows : Summing {
  void Run(const Call& call) const {
    const AddUp sums = AddUpFor(call);
    const auto out = [&](int i) {
      return call.Out<float>(i, {call.Scalar<int32_t>(RowsAt()), call.tensor(0).dim_size(1)})
          .data();
    };
    sums.Forward(out(0), powers > 1 ? out(1) : nullptr, call.parallel());
  }
};

ZOO_SUMMING_OP(SumRows).Output("sums: powers * float");

struct SumRowsGrad : Summing {
  void Run(const Call& call) const {
    const AddUp sums = AddUpFor(call);
    const auto in = [&](int i) {
      const auto gradient = call.In<float>(RowsAt() + 1 + i, 2);
      Require(gradient.size() == call.Scalar<int32_t>(RowsAt()) * call.tensor(0).dim_size(1),
              "the gradient does not have the shape of the sums");
      return gradient.data();
    };
    sums.Backward(in(0), powers > 1 ? in(1) : nullptr,
                  call.OutLike<float>(0, call.tensor(0)).data(), call.parallel());
  }
};

ZOO_SUMMING_OP(SumRowsGrad).Input("gradients: powers * float").Output("table_gradient: float");

struct ScaleNumbers : NoAttrs {
  void Run(const Call& call) const {
    constexpr int64_t kRowsPerTask = 512;
    const auto numbers = call.In<float>(0, 2), rules = call.In<float>(1, 2);
    const int64_t rows = call.tensor(0).dim_size(0), columns = call.tensor(0).dim_size(1);
    Require(rules.size() == 4 * columns, "each column needs a rule");
    const auto scaled = call.OutLike<float>(0, call.tensor(0));
    call.parallel()(CeilDiv(rows, kRowsPerTask), [&](int64_t task) {
      const int64_t end = std::min((task + 1) * kRowsPerTask, rows) * columns;
      for (int64_t column = 0; column < columns; ++column) {
        const float* rule = &rules[4 * column];
        const NumberScale scale{rule[0] != 0, rule[1], rule[2], rule[3]};
        for (int64_t i = task * kRowsPerTask * columns + column; i < end; i += columns)
          scaled[i] = scale(numbers[i]);
      }
    });
  }
};

// `rules` has the fields of a NumberScale for each column.
ZOO_OP(ScaleNumbers).Input("numbers: float").Input("rules: float").Output("scaled: float");

struct Bucket : NoAttrs {
  void Run(const Call& call) const {
    const auto numbers = call.In<float>(0, 2), boundaries = call.In<float>(1, 2);
    const int64_t rows = call.tensor(0).dim_size(0), columns = call.tensor(0).dim_size(1);
    const int64_t each = call.tensor(1).dim_size(1), missing = call.Scalar<int64_t>(2);
    Require(call.tensor(1).dim_size(0) == columns, "each column needs boundaries");
    int64_t* buckets = call.Out<int64_t>(0, {numbers.size()}).data();
    Vectorized([&] {
      for (int64_t i = 0; i < columns && rows; ++i) {
        BucketNumbers(&numbers[i], rows, columns, boundaries.subspan(i * each, each), missing,
                      buckets + i * rows);
      }
    });
  }
};

ZOO_OP(Bucket)
    .Input("numbers: float")
    .Input("boundaries: float")
    .Input("missing: int64")
    .Output("buckets: int64");

}  // namespace
}  // namespace zoo
