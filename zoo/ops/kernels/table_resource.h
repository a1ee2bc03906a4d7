// A Table as ops hand it around.
#pragma once

#include "zoo/ops/core/table.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

struct TableResource : tf::ResourceBase, Table {
  using Table::Table;
  std::string DebugString() const override { return "zoo.Table"; }
};

}  // namespace zoo
