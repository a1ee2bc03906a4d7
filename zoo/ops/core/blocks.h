// What comes between a block of a user's text and any parser: its encoding, and its bad records.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "zoo/ops/core/samples.h"

namespace zoo {

// The text with its lines that are not UTF-8 read as Windows-1252; nothing if there are none.
std::optional<std::string> FromWindows1252(std::string_view text);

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

// Unless it `skips_bad`, it stops at the first bad record.
ParsedBlock ParseBlock(std::string_view block, bool skips_bad, const ParsePiece& parse);

}  // namespace zoo
