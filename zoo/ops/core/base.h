// What every hot loop needs: errors, array views, threads and SIMD dispatch.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace zoo {

// A mistake in the input. Kernels turn it into a Status.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Pieces>
[[noreturn]] __attribute__((noinline, cold)) void Fail(Pieces... pieces) {
  std::ostringstream message;
  (message << ... << pieces);
  throw Error(message.str());
}

template <class... Pieces>
inline void Require(bool holds, Pieces... pieces) {
  if (!holds) Fail(pieces...);
}

// A view of an array that someone else owns.
template <class T>
class Span {
 public:
  Span() = default;
  Span(T* data, int64_t size) : data_(data), size_(size) {}
  template <class Array, class = decltype(std::declval<Array&>().data())>
  Span(Array&& array) : Span(array.data(), array.size()) {}

  T* data() const { return data_; }
  int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t i) const { return data_[i]; }
  Span subspan(int64_t start, int64_t size) const { return {data_ + start, size}; }

 private:
  T* data_ = nullptr;
  int64_t size_ = 0;
};

// Runs task(0) .. task(count - 1) on any threads, and rethrows the error of the lowest task.
using Task = std::function<void(int64_t)>;
using ParallelFor = std::function<void(int64_t count, const Task& task)>;

inline void SerialFor(int64_t count, const Task& task) {
  for (int64_t i = 0; i < count; ++i) task(i);
}

inline int64_t CeilDiv(int64_t total, int64_t step) { return (total + step - 1) / step; }

// A loop rather than memcpy, whose call costs more than copying a short row.
inline void CopyFloats(const float* __restrict from, int count, float* __restrict to) {
  if (count == 16) return void(std::memcpy(to, from, 16 * sizeof(float)));
  int i = 0;
  for (; i + 8 <= count; i += 8) std::memcpy(to + i, from + i, 8 * sizeof(float));
  for (const int floats : {4, 2, 1}) {
    if (count & floats) std::memcpy(to + i, from + i, floats * sizeof(float)), i += floats;
  }
}

inline void AddFloats(const float* __restrict from, int count, float* __restrict to) {
  const auto add = [=](int size) {
    for (int i = 0; i < size; ++i) to[i] += from[i];
  };
  count == 16 ? add(16) : add(count);
}

inline void Prefetch(const float* start, int64_t count) {
  constexpr int kFloatsPerLine = 16;
  for (int64_t i = 0; i < count; i += kFloatsPerLine) __builtin_prefetch(start + i);
  __builtin_prefetch(start + count - 1);
}

// The splitmix64 finaliser: a bijection that spreads neighbouring integers far apart.
inline uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

#if defined(__x86_64__)
inline bool UseAvx2() {
  static const bool use = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                          std::getenv("ZOO_NO_AVX2") == nullptr;
  return use;
}

template <class Loop>
__attribute__((target("avx2,fma"), flatten)) void RunWithAvx2(const Loop& loop) {
  loop();
}

inline bool UseAvx512() {
  static const bool use = UseAvx2() && __builtin_cpu_supports("avx512dq") &&
                          __builtin_cpu_supports("avx512vl") &&
                          std::getenv("ZOO_NO_AVX512") == nullptr;
  return use;
}

template <class Loop>
__attribute__((target("avx512f,avx512dq,avx512vl,avx2,fma"), flatten)) void RunWithAvx512(
    const Loop& loop) {
  loop();
}
#endif

// Compiles `loop`, and all that it inlines, twice, and runs the version that suits this CPU.
template <class Loop>
void Vectorized(const Loop& loop) {
#if defined(__x86_64__)
  if (UseAvx2()) return RunWithAvx2(loop);
#endif
  loop();
}

}  // namespace zoo
