// Streams a work unit's byte ranges, plain or gzip, as blocks of whole records.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

struct TextRange {
  static constexpr int64_t kToTheEnd = -1;
  static constexpr char kFramed = '\n';  // As the delimiter: the records are TFRecord's frames.

  std::string path;
  // The range owns the lines that start in [begin, end), counted in unpacked bytes.
  int64_t begin, end;
  // As for WholeRecords. Only a range that runs to the end may have line breaks inside cells.
  char delimiter;
};

struct TextBlock {
  int range;
  int64_t offset;  // In the unpacked file.
  std::string text;
};

class UnitReader {
 public:
  explicit UnitReader(std::vector<TextRange> ranges);
  ~UnitReader();

  // About `bytes` more bytes, or nothing at the end. All the ranges advance at the same relative
  // pace, so that each window is a fair sample of the unit.
  std::vector<TextBlock> NextWindow(int64_t bytes);

 private:
  class RangeReader;
  std::vector<std::unique_ptr<RangeReader>> readers_;
};

// The line, from 1, of an offset in the unpacked file. It reads the file again: for errors only.
int64_t LineAt(const std::string& path, int64_t offset);
int64_t FrameAt(const std::string& path, int64_t offset);

}  // namespace zoo
