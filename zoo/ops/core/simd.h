// Small matrix products and activations on eight floats at a time. Call them inside Vectorized.
#pragma once

#include <cstdint>

// Vectors never cross a real call here, so the warning about how they would be passed is moot.
#pragma GCC diagnostic ignored "-Wpsabi"

namespace zoo::simd {

constexpr int kLanes = 8;
typedef float Floats __attribute__((vector_size(32), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(32)));

inline Floats& At(float* values) { return *reinterpret_cast<Floats*>(values); }
inline const Floats& At(const float* values) { return *reinterpret_cast<const Floats*>(values); }

inline float Dot(const float* a, const float* b, int64_t size) {
  Floats sum = {};
  for (int64_t i = 0; i < size; i += kLanes) sum += At(a + i) * At(b + i);
  return ((sum[0] + sum[4]) + (sum[1] + sum[5])) + ((sum[2] + sum[6]) + (sum[3] + sum[7]));
}

inline void AddScaled(float* to, const float* from, float scale, int64_t size) {
  for (int64_t i = 0; i < size; i += kLanes) At(to + i) += scale * At(from + i);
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

// Within a few units in the last place. exp(-x) = 2^n * exp(r), with |r| <= ln(2) / 2.
inline Floats Sigmoid(const Floats& x) {
  constexpr float kRounder = 0x1.8p23f;  // Adding it leaves the nearest integer in the low bits.
  Floats r = x > 80 ? -80 : -x;
  r = r > 80 ? 80 : r;
  const Floats shifted = r * 1.44269504f + kRounder, n = shifted - kRounder;
  r = r - n * 0.693359375f + n * 2.12194440e-4f;
  const Floats series =
      1 + r * (1 + r * (0.5f + r * (1.f / 6 + r * (1.f / 24 + r * (1.f / 120 + r * (1.f / 720))))));
  return 1 / (1 + series * Floats((Integers(shifted) + 127) << 23));
}

// A matrix whose element (i, j) is data[i * down + j * across]. Swapping the two transposes it.
struct Strided {
  const float* data;
  int64_t down, across;
};

// c[m, n] = start + a[m, k] @ b[k, n], where n is a multiple of kLanes. Row i of `start` is at
// start + i * start_down: a step of 0 gives a bias, and start = c adds to c.
struct Product {
  Strided a;
  const float* b;
  float* c;
  int64_t m, k, n;
  const float* start;
  int64_t start_down;

  void Run() const {
    for (int64_t column = 0, left; (left = (n - column) / kLanes) > 0;) {
      // Twelve sums in registers keep both multiply-add units busy.
      column += left == 1  ? Stripe<8, 1>(0, column)
                : left % 2 ? Stripe<4, 3>(0, column)
                           : Stripe<6, 2>(0, column);
    }
  }

 private:
  template <int kRows, int kVectors>
  int64_t Stripe(int64_t row, int64_t column) const {
    for (; row + kRows <= m; row += kRows) Tile<kRows, kVectors>(row, column);
    if constexpr (kRows > 1) Stripe<(kRows > 4 ? 4 : kRows / 2), kVectors>(row, column);
    return kVectors * kLanes;
  }

  template <int kRows, int kVectors>
  void Tile(int64_t row, int64_t column) const {
    Floats sums[kRows * kVectors];
    const Product p = *this;  // A local copy cannot alias the output.
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i] = At(p.start + (row + i / kVectors) * p.start_down + column + i % kVectors * kLanes);
    }
    const float *left = p.a.data + row * p.a.down, *right = p.b + column;
    for (int64_t step = 0; step < p.k; ++step, left += p.a.across, right += p.n) {
#pragma GCC unroll 12
      for (int i = 0; i < kRows * kVectors; ++i) {
        sums[i] += left[i / kVectors * p.a.down] * At(right + i % kVectors * kLanes);
      }
    }
#pragma GCC unroll 12
    for (int i = 0; i < kRows * kVectors; ++i) {
      At(p.c + (row + i / kVectors) * p.n + column + i % kVectors * kLanes) = sums[i];
    }
  }
};

}  // namespace zoo::simd
