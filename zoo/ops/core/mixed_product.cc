#include "zoo/ops/core/mixed_product.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace zoo {
namespace {

using Pair = uint32_t;  // Two bfloat16s that follow each other along k.
using Pairs = std::vector<Pair, simd::LineAligned<Pair>>;

constexpr int64_t kRows = 8, kColumns = 48;    // A tile's sums fill 24 of the 32 registers.
constexpr int64_t kBlock = 192, kDepth = 512;  // A task's rows, columns and pairs stay in L2.

inline Pair Rounded(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof(bits));
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline Pair Paired(float first, float second) { return Rounded(first) | Rounded(second) << 16; }

// The lines of a factor, which are a's rows or b's columns, in panels of `width` lines. A panel
// has each line's first pair, then each one's second, and so on. Zeros fill it up.
struct Panels {
  simd::Strided from;  // Down is from line to line, and across is along k.
  int64_t lines, k, width;
  Pair* packed;

  int64_t pairs() const { return CeilDiv(k, 2); }
  int64_t size() const { return CeilDiv(lines, kColumns) * kColumns * pairs(); }
  Pair* At(int64_t line, int64_t pair) const {
    return packed + (line / width * pairs() + pair) * width + line % width;
  }

  void Pack(int64_t first) const {
    const int64_t end = std::min(first + kBlock, CeilDiv(lines, kColumns) * kColumns);
    simd::Widest([&](auto) { from.across == 1 ? PackByLine(first, end) : PackByPair(first, end); });
  }

 private:
  void PackByLine(int64_t first, int64_t end) const {
    constexpr int64_t kAtOnce = 64;  // Pairs. Their part of a wide panel stays in L1.
    const int64_t step = width == 1 ? pairs() : kAtOnce, depth = k, stride = width;
    for (int64_t group = first; group < end; group += kColumns) {
      for (int64_t start = 0; start < pairs(); start += step) {
        const int64_t count = std::min(step, pairs() - start);
        for (int64_t line = group; line < group + kColumns; ++line) {
          Pair some[kAtOnce], *to = At(line, start);
          Pair* __restrict own = stride == 1 ? to : some;
          const int64_t floats = line < lines ? std::min(2 * count, depth - 2 * start) : 0;
          const float* row = from.data + (floats ? line * from.down + 2 * start : 0);
          for (int64_t i = 0; i < floats / 2; ++i) own[i] = Paired(row[2 * i], row[2 * i + 1]);
          std::fill(own + floats / 2, own + count, 0);
          if (floats % 2) own[floats / 2] = Rounded(row[floats - 1]);
          for (int64_t i = 0; stride > 1 && i < count; ++i) to[i * stride] = some[i];
        }
      }
    }
  }

  void PackByPair(int64_t first, int64_t end) const {
    for (int64_t pair = 0; pair < pairs(); ++pair) {
      const bool is_whole = 2 * pair + 1 < k;
      const float *low = from.data + 2 * pair * from.across, *high = low + is_whole * from.across;
      const Pair mask = is_whole ? ~Pair{0} : 0xffff;
      for (int64_t line = first; line < end; line += kColumns) {
        Pair* __restrict to = At(line, pair);
        const int64_t count = std::min(kColumns, lines - line);
        const auto fill = [&](int64_t size) {
          for (int64_t i = 0; i < size; ++i) to[i] = Paired(low[line + i], high[line + i]) & mask;
          std::fill(to + size, to + kColumns, 0);
        };
        count == kColumns ? fill(kColumns) : fill(count);
      }
    }
  }
};

struct Tile {
  const Pair *a, *b;
  int64_t a_down, a_across, pairs;
  alignas(64) float sums[kRows * kColumns];

  void Multiply() {
    const auto value = [](Pair bits) {
      float result;
      std::memcpy(&result, &bits, sizeof(result));
      return result;
    };
    std::fill_n(sums, kRows * kColumns, 0.f);
    for (int64_t step = 0; step < pairs; ++step) {
      for (int64_t i = 0; i < kRows * kColumns; ++i) {
        const Pair left = a[i / kColumns * a_down + step * a_across];
        const Pair right = b[step * kColumns + i % kColumns];
        sums[i] += value(left & 0xffff0000) * value(right & 0xffff0000);
        sums[i] += value(left << 16) * value(right << 16);
      }
    }
  }

#if defined(__x86_64__)
  __attribute__((target("avx512f,avx512bf16"))) void MultiplyWithBfloat16() {
    __m512 held[24] = {};
    const Pair *left = a, *right = b;
    for (int64_t step = 0; step < pairs; ++step, left += a_across, right += kColumns) {
#pragma GCC unroll 24
      for (int i = 0; i < 24; ++i) {
        held[i] = _mm512_dpbf16_ps(held[i], __m512bh(_mm512_set1_epi32(left[i / 3 * a_down])),
                                   __m512bh(_mm512_load_si512(right + i % 3 * 16)));
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < 24; ++i) _mm512_store_ps(sums + 16 * i, held[i]);
  }
#else
  void MultiplyWithBfloat16() { Multiply(); }
#endif

  // to = sums + start, whose rows are `start_down` apart.
  void Write(float* to, int64_t down, int64_t rows, int64_t columns, const float* start,
             int64_t start_down) const {
    for (int64_t i = 0; i < rows; ++i, to += down, start += start_down) {
      const float* own = sums + i * kColumns;
      int64_t j = 0;
      for (; j + 16 <= columns; j += 16) {
        simd::At<16>(to + j) = simd::At<16>(own + j) + simd::At<16>(start + j);
      }
      for (; j < columns; ++j) to[j] = own[j] + start[j];
    }
  }
};

}  // namespace

bool HasBfloat16() {
#if defined(__x86_64__)
  static const bool has = UseAvx512() && __builtin_cpu_supports("avx512bf16");
  return has;
#else
  return false;
#endif
}

void MixedProduct::Run(float* c, const ParallelFor& parallel) const {
  Panels left{a, m, k, a.across == 1 ? 1 : kColumns, nullptr};
  Panels right{{b.data, b.across, b.down}, n, k, kColumns, nullptr};
  // It is kept, as fresh pages would cost about as much as filling them.
  static thread_local Pairs room;
  room.resize(std::max<size_t>(room.size(), left.size() + right.size()));
  right.packed = room.data(), left.packed = right.packed + right.size();
  const int64_t down = CeilDiv(m, kBlock), across = CeilDiv(n, kBlock), pairs = left.pairs();
  parallel(down + across,
           [&](int64_t i) { i < down ? left.Pack(i * kBlock) : right.Pack((i - down) * kBlock); });
  static constexpr float kZeros[kColumns] = {};
  parallel(down * across, [&](int64_t task) {
    const int64_t top = task / across * kBlock, side = task % across * kBlock;
    Tile tile;
    tile.a_down = left.width == 1 ? pairs : 1, tile.a_across = left.width;
    for (int64_t pair = 0; pair < std::max<int64_t>(pairs, 1); pair += kDepth) {
      tile.pairs = std::min(kDepth, pairs - pair);
      for (int64_t column = side; column < std::min(side + kBlock, n); column += kColumns) {
        for (int64_t row = top; row < std::min(top + kBlock, m); row += kRows) {
          tile.a = left.At(row, pair), tile.b = right.At(column, pair);
          float* to = c + row * n + column;
          const int64_t rows = std::min(kRows, m - row), columns = std::min(kColumns, n - column);
          for (int64_t i = 0; i < rows; ++i) {
            for (int64_t j = 0; j < columns; j += 16) __builtin_prefetch(to + i * n + j, 1);
          }
          HasBfloat16() ? tile.MultiplyWithBfloat16() : tile.Multiply();
          const float* start = pair ? to : bias ? bias + column : kZeros;
          simd::Widest([&](auto) { tile.Write(to, n, rows, columns, start, pair ? n : 0); });
        }
      }
    }
  });
}

}  // namespace zoo
