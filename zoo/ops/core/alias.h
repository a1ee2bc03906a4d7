// Weighted random draws in constant time, by Walker's alias method.
#pragma once

#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

// The splitmix64 generator.
class Random {
 public:
  Random(uint64_t seed, uint64_t stream) : state_(Mix(Mix(seed) + stream)) {}

  uint64_t Next() { return Mix(state_ += 0x9e3779b97f4a7c15); }
  uint32_t Below(uint32_t bound) { return (Next() >> 32) * bound >> 32; }
  float Fraction() { return (Next() >> 40) * 0x1p-24f; }

 private:
  uint64_t state_;
};

// Several distributions side by side: number i has the items from starts[i] to starts[i + 1].
class AliasTables {
 public:
  // The weights of a distribution that has items must not all be 0.
  AliasTables(Span<const int64_t> starts, Span<const int32_t> items, Span<const double> weights);

  int64_t size() const { return starts_.size() - 1; }
  bool IsEmpty(int64_t table) const { return starts_[table] == starts_[table + 1]; }

  int32_t Draw(int64_t table, Random& random) const {
    // The whole part chooses a cell, and the fraction one of its two items.
    const auto spread = static_cast<unsigned __int128>(random.Next()) *
                        static_cast<uint64_t>(starts_[table + 1] - starts_[table]);
    const Cell& cell = cells_[starts_[table] + static_cast<int64_t>(spread >> 64)];
    return cell.items[static_cast<uint32_t>(spread >> 32) >= cell.share];
  }

 private:
  struct Cell {
    uint32_t share;  // Of the first item, out of 2^32.
    int32_t items[2];
  };

  void Fill(Span<const int32_t> items, Span<const double> weights, Cell* cells);

  std::vector<int64_t> starts_;
  std::vector<Cell> cells_;
};

}  // namespace zoo
