// Small matrix products and activations, on eight floats at a time or on sixteen. Call them inside
// Vectorized or Widest. Sizes are multiples of eight either way.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <vector>

#include "zoo/ops/core/base.h"

// Vectors never cross a real call here, so the warning about how they would be passed is moot.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace zoo::simd {

constexpr int kLanes = 8;

// A number of lanes as a type, since a vector type loses its attributes as a template's argument.
template <int kCount>
using Lanes = std::integral_constant<int, kCount>;

template <int kCount>
struct Of {
  typedef float Floats __attribute__((vector_size(4 * kCount), aligned(4), may_alias));
  typedef int32_t Integers __attribute__((vector_size(4 * kCount)));
};

using Floats = Of<kLanes>::Floats;
using Integers = Of<kLanes>::Integers;

template <int kCount = kLanes>
inline typename Of<kCount>::Floats& At(float* values) {
  return *reinterpret_cast<typename Of<kCount>::Floats*>(values);
}

template <int kCount = kLanes>
inline const typename Of<kCount>::Floats& At(const float* values) {
  return *reinterpret_cast<const typename Of<kCount>::Floats*>(values);
}

// Runs `loop(lanes)` with as many lanes as this CPU has.
template <class Loop>
void Widest(const Loop& loop) {
#if defined(__x86_64__)
  if (UseAvx512()) return RunWithAvx512([&] { loop(Lanes<16>()); });
#endif
  Vectorized([&] { loop(Lanes<kLanes>()); });
}

// Calls `body(i, lanes)` for each vector's place below `size`. The last may be a narrow one.
template <int kCount, class Body>
inline void ForVectors(int64_t size, const Body& body) {
  int64_t i = 0;
  for (; i + kCount <= size; i += kCount) body(i, Lanes<kCount>());
  if (kCount > kLanes && i < size) body(i, Lanes<kLanes>());
}

inline float Dot(const float* a, const float* b, int64_t size) {
  Floats sum = {};
  for (int64_t i = 0; i < size; i += kLanes) sum += At(a + i) * At(b + i);
  return ((sum[0] + sum[4]) + (sum[1] + sum[5])) + ((sum[2] + sum[6]) + (sum[3] + sum[7]));
}

template <int kCount = kLanes>
inline void AddScaled(float* to, const float* from, float scale, int64_t size) {
  ForVectors<kCount>(size, [=](int64_t i, auto n) { At<n>(to + i) += scale * At<n>(from + i); });
}

// Lanes 0 to 7 are those of `a`, and 8 to 15 those of `b`.
template <int... kFrom>
inline Floats Shuffle(const Floats& a, const Floats& b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, kFrom...);
#else
  return __builtin_shuffle(a, b, Integers{kFrom...});
#endif
}

// Lane i gets the sum of the lanes of vectors[i]. The last two lanes are of no use.
inline Floats Totals(const Floats (&vectors)[6]) {
  const auto pairs = [](const Floats& a, const Floats& b) {
    return Shuffle<0, 2, 8, 10, 4, 6, 12, 14>(a, b) + Shuffle<1, 3, 9, 11, 5, 7, 13, 15>(a, b);
  };
  const Floats low = pairs(pairs(vectors[0], vectors[1]), pairs(vectors[2], vectors[3]));
  const Floats last = pairs(vectors[4], vectors[5]), high = pairs(last, last);
  return Shuffle<0, 1, 2, 3, 8, 9, 10, 11>(low, high) +
         Shuffle<4, 5, 6, 7, 12, 13, 14, 15>(low, high);
}

// dots[i] = row i of a [rows, size] matrix, times `vector`. It may write kLanes floats too many.
inline void Dots(const float* matrix, int64_t rows, const float* vector, int64_t size,
                 float* dots) {
  for (int64_t first = 0; first < rows; first += 6) {
    Floats sums[6] = {};
    for (int64_t j = 0; j < size; j += kLanes) {
      for (int i = 0; i < 6; ++i)
        sums[i] += At(matrix + std::min(first + i, rows - 1) * size + j) * At(vector + j);
    }
    At(dots + first) = Totals(sums);
  }
}

// Within a few units in the last place, for |x| < 80. exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2.
template <int kCount = kLanes>
inline typename Of<kCount>::Floats Exp(const typename Of<kCount>::Floats& x) {
  using Floats = typename Of<kCount>::Floats;
  using Integers = typename Of<kCount>::Integers;
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  const Floats lowest = Floats{} - 80, highest = -lowest;
  Floats r = x;
  r = lowest > r ? lowest : r, r = highest < r ? highest : r;  // A NaN stays one.
  const Floats shifted = r * 1.44269504f + kRounder, n = shifted - kRounder;
  r = r - n * 0.693359375f + n * 2.12194440e-4f;
  const Floats square = r * r;  // Terms in pairs wait less for each other than one long chain.
  const Floats high = (1.f / 24 + r * (1.f / 120)) + square * (1.f / 720);
  const Floats series = (1 + r) + square * ((0.5f + r * (1.f / 6)) + square * high);
  return series * Floats((Integers(shifted) + 127) << 23);
}

template <int kCount = kLanes>
inline typename Of<kCount>::Floats Sigmoid(const typename Of<kCount>::Floats& x) {
  return 1 / (1 + Exp<kCount>(-x));
}

// A matrix whose element (i, j) is data[i * down + j * across]. Swapping the two transposes it.
struct Strided {
  const float* data;
  int64_t down, across;
};

// c[m, n] = start + a[m, k] @ b[k, n], where n is a multiple of kLanes. Row i of `start` is at
// start + i * start_down: a step of 0 gives a bias, and start = c adds to c. No start is zeros.
struct Product {
  Strided a;
  const float* b;
  float* c;
  int64_t m, k, n;
  const float* start = nullptr;
  int64_t start_down = 0;

  // Enough sums stay in registers to keep both multiply-add units busy.
  template <int kCount = kLanes>
  void Run() const {
    if (kCount > kLanes && n < kCount) return Run<kLanes>();
    for (int64_t column = 0, left; (left = CeilDiv(n - column, kCount)) > 0;) {
      if constexpr (kCount == kLanes) {
        column += left == 1  ? Stripe<kCount, 8, 1>(0, column)
                  : left % 2 ? Stripe<kCount, 4, 3>(0, column)
                             : Stripe<kCount, 6, 2>(0, column);
      } else {
        column += left == 1   ? Stripe<kCount, 8, 1>(0, column)
                  : left == 2 ? Stripe<kCount, 8, 2>(0, column)
                  : left == 5 ? Stripe<kCount, 4, 5>(0, column)
                  : left % 4  ? Stripe<kCount, 8, 3>(0, column)
                              : Stripe<kCount, 6, 4>(0, column);
      }
    }
  }

 private:
  template <int kCount, int kRows, int kVectors>
  int64_t Stripe(int64_t row, int64_t column) const {
    for (; row + kRows <= m; row += kRows) Tile<kCount, kRows, kVectors>(row, column);
    if constexpr (kRows > 1) Stripe<kCount, (kRows > 4 ? 4 : kRows / 2), kVectors>(row, column);
    return kVectors * kCount;
  }

  template <int kCount, int kRows, int kVectors>
  void Tile(int64_t row, int64_t column) const {
    typename Of<kCount>::Floats sums[kRows * kVectors] = {};
    const Product p = *this;  // A local copy cannot alias the output.
    // A last vector that would pass the end overlaps the one before it, which has the same sums.
    const int64_t last = std::min<int64_t>((kVectors - 1) * kCount, p.n - column - kCount);
    const auto place = [=](int i) {
      return kCount > kLanes && i % kVectors == kVectors - 1 ? last : i % kVectors * kCount;
    };
    if (p.start) {
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] = At<kCount>(p.start + (row + i / kVectors) * p.start_down + column + place(i));
      }
    }
    const float *left = p.a.data + row * p.a.down, *right = p.b + column;
    for (int64_t step = 0; step < p.k; ++step, left += p.a.across, right += p.n) {
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] += left[i / kVectors * p.a.down] * At<kCount>(right + place(i));
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i) {
      At<kCount>(p.c + (row + i / kVectors) * p.n + column + place(i)) = sums[i];
    }
  }
};

// sum[:size] = row(0) + ... + row(count - 1), added up in registers.
template <int kCount, class Row>
inline void SumRows(int64_t count, const Row& row, int64_t size, float* sum) {
  const auto stripe = [&](int64_t column, auto n, auto vectors) {
    constexpr int kVectors = vectors;
    typename Of<n>::Floats sums[kVectors] = {};
    for (int64_t i = 0; i < count; ++i) {
      const float* from = row(i) + column;
#pragma GCC unroll 8
      for (int j = 0; j < kVectors; ++j) sums[j] += At<n>(from + j * n);
    }
#pragma GCC unroll 8
    for (int j = 0; j < kVectors; ++j) At<n>(sum + column + j * n) = sums[j];
  };
  int64_t done = 0;
  for (; done + 8 * kCount <= size; done += 8 * kCount) stripe(done, Lanes<kCount>(), Lanes<8>());
  for (; done + 2 * kCount <= size; done += 2 * kCount) stripe(done, Lanes<kCount>(), Lanes<2>());
  ForVectors<kCount>(size - done, [&](int64_t i, auto n) { stripe(done + i, n, Lanes<1>()); });
}

// Memory that starts on a cache line, so that a wide vector does not lie across two. A vector of it
// is not zeroed unless it is given a value.
template <class T>
struct LineAligned : std::allocator<T> {
  template <class Other>
  struct rebind {
    using other = LineAligned<Other>;
  };
  // By hand, as the aligned `new` leaves slivers in the heap that make every later call slow.
  T* allocate(size_t size) {
    char* whole = static_cast<char*>(operator new(size * sizeof(T) + kLine));
    const char skipped = kLine - reinterpret_cast<uintptr_t>(whole) % kLine;
    whole[skipped - 1] = skipped;
    return reinterpret_cast<T*>(whole + skipped);
  }
  void deallocate(T* memory, size_t) {
    char* start = reinterpret_cast<char*>(memory);
    operator delete(start - start[-1]);
  }
  void construct(T*) {}
  void construct(T* at, const T& value) { *at = value; }
  static constexpr int kLine = 64;
};

using Buffer = std::vector<float, LineAligned<float>>;

inline int64_t Padded(int64_t size) { return CeilDiv(size, kLanes) * kLanes; }

inline void CopyPadded(const float* from, int64_t size, float* to) {
  if (size % kLanes) At(to + size / kLanes * kLanes) = Floats{};
  CopyFloats(from, size, to);
}

// [count, Padded(width)]: the `chosen` rows of a matrix, or its first ones.
inline Buffer PaddedRows(const float* matrix, int64_t width, int64_t count,
                         const int32_t* chosen = nullptr) {
  Buffer rows(count * Padded(width));
  for (int64_t i = 0; i < count; ++i) {
    CopyPadded(matrix + (chosen ? chosen[i] : i) * width, width, &rows[i * Padded(width)]);
  }
  return rows;
}

// [Padded(width), Padded(count)]: the same rows, as columns.
inline Buffer PaddedTranspose(const float* matrix, int64_t width, int64_t count,
                              const int32_t* chosen = nullptr) {
  const int64_t stride = Padded(count);
  Buffer columns(Padded(width) * stride, 0.f);
  for (int64_t i = 0; i < count; ++i) {
    const float* row = matrix + (chosen ? chosen[i] : i) * width;
    for (int64_t j = 0; j < width; ++j) columns[j * stride + i] = row[j];
  }
  return columns;
}

}  // namespace zoo::simd
