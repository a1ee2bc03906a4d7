// A file of 4-byte words without a name, which goes away with its owner or its process.
#pragma once

#include <string>
#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

class ScratchFile {
 public:
  explicit ScratchFile(const std::string& folder);
  ScratchFile(const ScratchFile&) = delete;
  ~ScratchFile();

  void Write(int64_t start, const std::vector<int32_t>& words);
  std::vector<int32_t> Read(int64_t start, int64_t count) const;

  // Cuts the file to `count` words, and maps them. The system keeps as many in memory as fit.
  const int32_t* Map(int64_t count);

 private:
  [[noreturn]] void Failed() const;

  std::string folder_;
  int descriptor_;
  void* mapped_ = nullptr;
  size_t mapped_bytes_ = 0;
};

}  // namespace zoo
