#include "zoo/ops/core/samples.h"

#include <algorithm>
#include <limits>

namespace zoo {

int64_t CountIds(const std::vector<Samples>& blocks) {
  int64_t total = 0;
  for (const Samples& block : blocks) {
    for (const IdColumn& column : block.id_columns) total += column.ids.size();
  }
  Require(total <= std::numeric_limits<int32_t>::max(), "a window cannot hold ", total, " ids");
  return total;
}

void JoinIdColumns(const std::vector<Samples>& blocks, int features, int64_t* ids, int32_t* offsets,
                   float* weights) {
  int32_t start = *offsets++ = 0;
  for (int feature = 0; feature < features; ++feature) {
    for (const Samples& block : blocks) {
      const IdColumn& column = block.id_columns[feature];
      std::copy(column.ids.begin(), column.ids.end(), ids + start);
      if (weights && column.weights.empty()) std::fill_n(weights + start, column.ids.size(), 1.f);
      if (weights) std::copy(column.weights.begin(), column.weights.end(), weights + start);
      for (int32_t end : column.ends) *offsets++ = start + end;
      start += column.ids.size();
    }
  }
}

}  // namespace zoo
