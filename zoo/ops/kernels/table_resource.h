// A Table as ops hand it around.
#pragma once

#include "zoo/ops/core/table.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

struct TableResource : tf::ResourceBase, Table {
  using Table::Table;
  std::string DebugString() const override { return "zoo.Table"; }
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
