#include "zoo/ops/core/pages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

namespace zoo {
namespace {

constexpr size_t kHugePage = 2 << 20, kSmallStep = 64 << 10;

char* MapAligned(size_t bytes) {
  void* mapped = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t before = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  char* start = static_cast<char*>(mapped) + before;
  if (before) munmap(mapped, before);
  munmap(start + bytes, kHugePage - before);
  if (bytes >= kHugePage) madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Pages& Pages::operator=(Pages&& other) {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_) munmap(data_, size_);
}

Span<char> Pages::PageAfter(size_t used) const {
  const size_t start = CeilDiv(used, kHugePage) * kHugePage;
  if (used < kHugePage || start + kHugePage > size_) return {};
  return {data_ + start, kHugePage};
}

void Pages::Populate(Span<char> page) {
  constexpr int kPopulateWrite = 23;  // Linux 5.14 has it; earlier ones refuse, which does no harm.
  // A page at a time, as every other thread's mmap waits meanwhile.
  for (int64_t at = 0; at < page.size(); at += kHugePage) {
    madvise(page.data() + at, std::min<int64_t>(kHugePage, page.size() - at), kPopulateWrite);
  }
}

void Pages::Grow(size_t bytes) {
  bytes = std::max(bytes, 2 * size_);
  const size_t step = bytes > kHugePage / 2 ? kHugePage : kSmallStep;
  Pages grown;
  grown.size_ = CeilDiv(bytes, step) * step;
  grown.data_ = MapAligned(grown.size_);
  if (size_ >= kHugePage) {  // Only the page tables move.
    if (mremap(data_, size_, grown.size_, MREMAP_MAYMOVE | MREMAP_FIXED, grown.data_) == MAP_FAILED)
      throw std::bad_alloc();
    data_ = nullptr;
  } else if (data_) {
    std::memcpy(grown.data_, data_, size_);
  }
  *this = std::move(grown);
}

}  // namespace zoo
