#include "zoo/ops/core/blocks.h"

#include <algorithm>
#include <cstring>

#include "zoo/ops/core/frames.h"

namespace zoo {
namespace {

constexpr size_t kPieceBytes = 4096;

bool IsAscii(std::string_view text) {
  uint8_t bits = 0;
  for (char c : text) bits |= c;
  return bits < 0x80;
}

bool IsUtf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    const uint8_t first = text[at++];
    if (first < 0x80) continue;
    const size_t more = first < 0xe0 ? 1 : first < 0xf0 ? 2 : 3;
    if (first < 0xc2 || first > 0xf4 || more > text.size() - at) return false;
    uint32_t code = first & (0x3f >> more);
    for (size_t i = 0; i < more; ++i, ++at) {
      if ((text[at] & 0xc0) != 0x80) return false;
      code = code << 6 | (text[at] & 0x3f);
    }
    constexpr uint32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
    if (code < kLeast[more] || code > 0x10ffff || code >> 11 == 0x1b) return false;
  }
  return true;
}

size_t LineEnd(std::string_view text, size_t from) {
  return std::min(text.find('\n', from), text.size() - 1) + 1;
}

// Where that line starts, or else the end of the text.
size_t NextLineNotUtf8(std::string_view text, size_t from) {
  if (!from && IsAscii(text)) return text.size();
  for (size_t end; from < text.size(); from = end) {
    if (!IsUtf8(text.substr(from, (end = LineEnd(text, from)) - from))) break;
  }
  return from;
}

}  // namespace

ParsedBlock ParseBlock(std::string_view block, Strictness rules, const ParsePiece& parse) {
  ParsedBlock parsed;
  // A parser makes room for all of its text, so after a bad record it gets a little at a time.
  const bool may_cut = rules.skips_bad && block.find('"') == block.npos;
  size_t not_utf8 = rules.needs_utf8 ? NextLineNotUtf8(block, 0) : block.size();
  for (size_t start = 0, line = 0; start < block.size();) {
    size_t end = may_cut && start ? LineEnd(block, start + kPieceBytes) : block.size();
    if (not_utf8 < start) not_utf8 = NextLineNotUtf8(block, start);
    end = std::min(end, not_utf8);
    const auto lines_to = [&](size_t at) {
      return line + std::count(block.begin() + start, block.begin() + at, '\n');
    };
    try {
      if (not_utf8 == start || (not_utf8 < block.size() && !rules.skips_bad)) {
        throw RecordError("it has a byte that is not text in this encoding; give the --encoding",
                          not_utf8 - start);
      }
      parsed.pieces.push_back(parse(block.substr(start, end - start), start));
      if (end == block.size()) break;
    } catch (const RecordError& error) {
      const size_t begin = start + error.offset;
      end = LineEnd(block, start + std::max(error.offset, error.last));
      parsed.bad.push_back(
          {int64_t(lines_to(begin)), std::string(block.substr(begin, end - begin)), error.what()});
      if (!rules.skips_bad) break;
      if (error.offset) parsed.pieces.push_back(parse(block.substr(start, error.offset), start));
    }
    line = lines_to(end), start = end;
  }
  return parsed;
}

ParsedBlock ParseFrames(std::string_view block, Strictness rules, const ParsePiece& parse) {
  ParsedBlock parsed;
  for (int64_t start = 0, number = 0; start < int64_t(block.size()); ++number) {
    try {
      parsed.pieces.push_back(parse(block.substr(start), start));
      break;
    } catch (const RecordError& error) {
      parsed.pieces.push_back(parse(block.substr(start, error.offset), start));
      number += parsed.pieces.back().size;
      const std::string_view frame = FirstFrame(block.substr(start + error.offset));
      parsed.bad.push_back({number, std::string(frame), error.what()});
      if (!rules.skips_bad) break;
      start += error.offset + frame.size();
    }
  }
  return parsed;
}

}  // namespace zoo
