// Random walks on a graph whose nodes have types.
#pragma once

#include <algorithm>

#include "zoo/ops/core/alias.h"

namespace zoo {

class Graph {
 public:
  // The neighbours that node n has of type t are distribution n * types + t.
  Graph(int64_t types, Span<const int64_t> starts, Span<const int32_t> neighbours,
        Span<const double> weights)
      : types_(types), steps_(starts, neighbours, weights) {
    Require(types > 0 && steps_.size() % types == 0, "each node needs a start for each type");
    for (int32_t node : neighbours) RequireNode(node);
  }

  // Step i goes to a node of the type metapath[i % size]. After a dead end, `walk` holds -1.
  void Walk(int32_t node, Span<const int32_t> metapath, Random random, Span<int32_t> walk) const {
    RequireNode(node);
    Require(!metapath.empty(), "the metapath is empty");
    std::fill(walk.begin(), walk.end(), -1);
    for (int64_t i = 0; i < walk.size(); ++i) {
      walk[i] = node;
      const int32_t type = metapath[(i + 1) % metapath.size()];
      Require(type >= 0 && type < types_, "there is no type ", type);
      if (steps_.IsEmpty(node * types_ + type)) return;
      node = steps_.Draw(node * types_ + type, random);
    }
  }

 private:
  void RequireNode(int32_t node) const {
    Require(node >= 0 && node * types_ < steps_.size(), "there is no node ", node);
  }

  const int64_t types_;
  const AliasTables steps_;
};

}  // namespace zoo
