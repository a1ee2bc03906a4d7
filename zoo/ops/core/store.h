// Where one partition of a Table keeps its rows.
#pragma once

#include "zoo/ops/core/base.h"

namespace zoo {

// The Table holds the partition's lock around every call. Row pointers last until the next call.
class Store {
 public:
  virtual ~Store() = default;

  // Points at each key's row. An absent key gets a row of zeros, and is not inserted.
  virtual void Find(Span<const int64_t> keys, const float** rows) = 0;
  // Like Find, for distinct keys whose rows the caller then changes, and keeps by calling Commit.
  virtual void Open(Span<const int64_t> keys, float** rows) = 0;
  virtual void Commit() = 0;

  virtual void Clear() = 0;
  virtual int64_t size() const = 0;
};

}  // namespace zoo
