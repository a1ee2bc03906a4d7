// Zeroed memory that grows without being copied.
#pragma once

#include <cstddef>

#include "zoo/ops/core/base.h"

namespace zoo {

// A page costs nothing until it is touched. Large sizes get huge pages: rows are used in random
// order, and on small pages most uses would miss the TLB.
class Pages {
 public:
  explicit Pages(size_t bytes = 0) { Reserve(bytes); }
  Pages(Pages&& other) { *this = static_cast<Pages&&>(other); }
  Pages& operator=(Pages&& other);
  ~Pages();

  // The contents stay, but their address may change.
  void Reserve(size_t bytes) {
    if (bytes > size_) Grow(bytes);
  }

  // The huge page after the one in use, if it is reserved and the contents are large.
  Span<char> PageAfter(size_t used) const;
  // Has the system supply and zero such a page now, which is slow. It changes no contents, so it is
  // safe on any thread, even if the page has moved since.
  static void Populate(Span<char> page);

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data_);
  }

 private:
  void Grow(size_t bytes);

  char* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace zoo
