// A Table as ops hand it around.
#pragma once

#include <set>

#include "zoo/ops/core/table.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

struct TableResource : tf::ResourceBase, Table {
  template <class... Arguments>
  explicit TableResource(Arguments&&... arguments) : Table(std::forward<Arguments>(arguments)...) {
    std::lock_guard<std::mutex> hold(all_lock);
    all.insert(this);
  }

  ~TableResource() override {
    std::lock_guard<std::mutex> hold(all_lock);
    all.erase(this);
  }

  std::string DebugString() const override { return "zoo.Table"; }

  // This process's, whichever coordinator made them. Never destroyed: a Table may outlive `main`.
  static inline std::set<TableResource*>& all = *new std::set<TableResource*>;
  static inline std::mutex all_lock;
};

// Pushes start with the same inputs.
#define ZOO_PUSH_OP(Op)             \
  ZOO_OP(Op)                        \
      .Input("table: resource")     \
      .Input("keys: int64")         \
      .Input("vocabularies: int32") \
      .Input("counts: int32")       \
      .Input("step: int64")

inline Uses UsesOf(const Call& call) {
  const auto keys = call.In<int64_t>(1);
  const auto vocabularies = call.In<int32_t>(2), counts = call.In<int32_t>(3);
  Require(vocabularies.size() == keys.size() && counts.size() == keys.size(),
          "each key needs a vocabulary and a count");
  return {keys, vocabularies.data(), counts.data(), call.Scalar<int64_t>(4)};
}

}  // namespace zoo
