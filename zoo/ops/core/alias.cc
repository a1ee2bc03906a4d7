#include "zoo/ops/core/alias.h"

#include <algorithm>
#include <cmath>

namespace zoo {

AliasTables::AliasTables(Span<const int64_t> starts, Span<const int32_t> items,
                         Span<const double> weights)
    : starts_(starts.begin(), starts.end()), cells_(items.size()) {
  Require(!starts.empty() && starts[0] == 0 && starts_.back() == items.size() &&
              std::is_sorted(starts.begin(), starts.end()) && weights.size() == items.size(),
          "the starts, items and weights do not fit together");
  for (int64_t table = 0; table < size(); ++table) {
    const int64_t start = starts[table], count = starts[table + 1] - start;
    if (count) Fill(items.subspan(start, count), weights.subspan(start, count), &cells_[start]);
  }
}

// Vose's way: each item with less than a cell's worth is topped up by one that has more.
void AliasTables::Fill(Span<const int32_t> items, Span<const double> weights, Cell* cells) {
  double total = 0;
  for (double weight : weights) Require(weight >= 0, "a weight is ", weight), total += weight;
  Require(total > 0 && std::isfinite(total), "the weights add up to ", total);
  std::vector<double> worth(items.size());
  std::vector<int64_t> poor, rich;
  for (int64_t i = 0; i < items.size(); ++i) {
    worth[i] = weights[i] / total * items.size();
    (worth[i] < 1 ? poor : rich).push_back(i);
    cells[i] = {0, {items[i], items[i]}};
  }
  while (!poor.empty() && !rich.empty()) {
    const int64_t taker = poor.back(), giver = rich.back();
    poor.pop_back();
    cells[taker] = {static_cast<uint32_t>(worth[taker] * 0x1p32), {items[taker], items[giver]}};
    if ((worth[giver] -= 1 - worth[taker]) < 1) poor.push_back(giver), rich.pop_back();
  }
}

}  // namespace zoo
