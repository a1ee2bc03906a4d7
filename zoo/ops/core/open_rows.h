// A Table's rows, open to be changed where they stand, in any order.
#pragma once

#include <memory>

#include "zoo/ops/core/linear_samples.h"
#include "zoo/ops/core/table.h"

namespace zoo {

// Every lock of the Table is held, and its rows must start at 0.
class OpenRows {
 public:
  // `terms` is how many distinct keys may come, at most.
  static std::unique_ptr<OpenRows> Of(Table& table, int64_t terms, int64_t step,
                                      const ParallelFor& parallel);
  virtual ~OpenRows() = default;

  // About how many terms are best opened at once.
  virtual int64_t stretch() const = 0;

  // Counts a use of each term's key, and points at its weight, which the optimizer's state
  // follows. The addresses last until the next call. `states` is empty, or as Prefetch left it.
  virtual void Open(const Terms& terms, std::vector<float*>& states) = 0;

  // Work that another thread can take off Open's hands while that runs, on terms still to come.
  // Returns false if there is none.
  virtual bool Prefetch(const Terms& terms, std::vector<float*>& states) { return false; }
};

}  // namespace zoo
