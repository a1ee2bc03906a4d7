// What comes between a block of a user's text and any parser: finding its bad records.
#pragma once

#include <functional>
#include <string_view>

#include "zoo/ops/core/samples.h"

namespace zoo {

struct Strictness {
  bool skips_bad;   // Otherwise parsing stops at the first bad record.
  bool needs_utf8;  // A line that is not UTF-8 is a bad record.
};

struct BadRecord {
  int64_t line;  // In its block, from 0.
  std::string text, cause;
};

struct ParsedBlock {
  std::vector<Samples> pieces;  // Between the bad records.
  std::vector<BadRecord> bad;
};

// Gets whole records, and where they start in the block. Throws RecordError.
using ParsePiece = std::function<Samples(std::string_view text, size_t start)>;

ParsedBlock ParseBlock(std::string_view block, Strictness rules, const ParsePiece& parse);

// The same for a block of TFRecord's frames, each of which counts as a line.
ParsedBlock ParseFrames(std::string_view block, Strictness rules, const ParsePiece& parse);

}  // namespace zoo
