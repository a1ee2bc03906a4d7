#include "zoo/ops/core/share.h"

#include <cstring>

#include "zoo/ops/core/key_index.h"

namespace zoo {
namespace {

constexpr int64_t kRowsPerTask = 1024;

template <class T>
bool SameBits(const T* a, const T* b, int64_t count) {
  return count == 0 || std::memcmp(a, b, count * sizeof(T)) == 0;
}

bool SameRow(const TableRows& table, int64_t a, int64_t b) {
  for (int64_t feature = 0; feature < table.lists.features; ++feature) {
    const int32_t* at = table.lists.of(feature);
    const int32_t length = at[a + 1] - at[a];
    if (length != at[b + 1] - at[b] || !SameBits(table.ids + at[a], table.ids + at[b], length)) {
      return false;
    }
    const float* weights = table.weights.data();
    if (!table.weights.empty() && !SameBits(weights + at[a], weights + at[b], length)) return false;
  }
  return SameBits(table.numbers + a * table.width, table.numbers + b * table.width, table.width);
}

uint64_t HashOfRow(const TableRows& table, int64_t row) {
  uint64_t hash = 0;
  const auto add = [&](uint64_t value) { hash = Mix(hash + 1) ^ value; };
  const auto add_float = [&](float value) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    add(bits);
  };
  for (int64_t feature = 0; feature < table.lists.features; ++feature) {
    const int32_t* at = table.lists.of(feature) + row;
    add(at[1] - at[0]);
    for (int32_t i = at[0]; i < at[1]; ++i) {
      add(table.ids[i]);
      if (!table.weights.empty()) add_float(table.weights[i]);
    }
  }
  for (int64_t i = 0; i < table.width; ++i) add_float(table.numbers[row * table.width + i]);
  return hash;
}

}  // namespace

std::vector<int32_t> DistinctRows(const TableRows& table, int32_t* row_of,
                                  const ParallelFor& parallel) {
  const int64_t rows = table.lists.Checked().rows;
  std::vector<uint64_t> hashes(rows);
  std::vector<char> repeats(rows);  // The row above, as most shared rows do.
  parallel(CeilDiv(rows, kRowsPerTask), [&](int64_t task) {
    for (int64_t row = task * kRowsPerTask; row < std::min(rows, (task + 1) * kRowsPerTask);
         ++row) {
      repeats[row] = row > 0 && SameRow(table, row - 1, row);
      if (!repeats[row]) hashes[row] = HashOfRow(table, row);
    }
  });

  KeyIndex index;
  std::vector<int32_t> firsts;
  for (int64_t row = 0; row < rows; ++row) {
    if (repeats[row]) {
      row_of[row] = row_of[row - 1];
      continue;
    }
    uint64_t hash = hashes[row];
    do {
      row_of[row] = index.Intern(hash);
      if (row_of[row] == int32_t(firsts.size())) firsts.push_back(row);
      hash = Mix(hash + 1);
    } while (firsts[row_of[row]] != row && !SameRow(table, firsts[row_of[row]], row));
  }
  return firsts;
}

}  // namespace zoo
