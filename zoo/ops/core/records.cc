#include "zoo/ops/core/records.h"

#include <algorithm>

#include "zoo/ops/core/base.h"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

namespace zoo {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The quote that closes the cell opened at `open`; doubled quotes are text.
size_t ClosingQuote(std::string_view text, size_t open) {
  size_t quote = text.find('"', open + 1);
  while (quote != kNowhere && quote + 1 < text.size() && text[quote + 1] == '"') {
    quote = text.find('"', quote + 2);
  }
  return quote;
}

std::string_view WithoutReturn(std::string_view line) {
  if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
  return line;
}

}  // namespace

size_t WholeRecords(std::string_view text, char delimiter) {
  size_t whole = 0;
  for (size_t from = 0;;) {
    const size_t quote = delimiter ? text.find('"', from) : kNowhere;
    const size_t newline = text.substr(from, quote - from).rfind('\n');
    if (newline != kNowhere) whole = from + newline + 1;
    if (quote == kNowhere) return whole;
    const bool opens = quote == 0 || text[quote - 1] == delimiter || text[quote - 1] == '\n';
    const size_t last = opens ? ClosingQuote(text, quote) : quote;
    if (last == kNowhere) return whole;
    from = last + 1;
  }
}

RecordSplitter::RecordSplitter(std::string_view text, char delimiter, bool quotes)
    : text_(text), delimiter_(delimiter), has_quotes_(quotes && text.find('"') != kNowhere) {}

bool RecordSplitter::Next() {
  cells_.clear();
  while (next_ < text_.size()) {
    start_ = last_ = next_;
    const size_t end = std::min(text_.find('\n', start_), text_.size());
    const std::string_view line = WithoutReturn(text_.substr(start_, end - start_));
    if (has_quotes_ && line.find('"') != kNowhere) {
      SplitQuoted();
      last_ = next_ - 1;
      return true;
    }
    next_ = end + 1;
    if (line.find_first_not_of(' ') != kNowhere) {
      SplitPlain(line);
      return true;
    }
  }
  return false;
}

void RecordSplitter::SplitPlain(std::string_view line) {
  size_t cell = 0, at = 0;
  const auto end_cell = [&](size_t end) {
    cells_.emplace_back(line.data() + cell, end - cell);
    cell = end + 1;
  };
#if defined(__SSE2__)
  const __m128i delimiters = _mm_set1_epi8(delimiter_);
  for (; at + 16 <= line.size(); at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(line.data() + at));
    int found = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, delimiters));
    for (; found; found &= found - 1) end_cell(at + __builtin_ctz(found));
  }
#endif
  for (; at < line.size(); ++at) {
    if (line[at] == delimiter_) end_cell(at);
  }
  end_cell(line.size());
}

void RecordSplitter::SplitQuoted() {
  unescaped_.clear();
  for (bool last = false; !last;) {
    const bool quoted = next_ < text_.size() && text_[next_] == '"';
    if (quoted) cells_.push_back(TakeQuotedCell());
    size_t end = next_;
    while (end < text_.size() && text_[end] != delimiter_ && text_[end] != '\n') ++end;
    last = end == text_.size() || text_[end] == '\n';
    std::string_view rest = text_.substr(next_, end - next_);
    if (last) rest = WithoutReturn(rest);
    Require(!quoted || rest.empty(), "text follows the closing quote of cell ", cells_.size(),
            "; a quote inside a quoted cell must be doubled");
    if (!quoted) cells_.push_back(rest);
    next_ = end + 1;
  }
}

std::string_view RecordSplitter::TakeQuotedCell() {
  const size_t close = ClosingQuote(text_, next_);
  Require(close != kNowhere, "the quote that opens cell ", cells_.size() + 1,
          " is not closed. If cells hold line breaks, gzip the file, which has it read in order");
  const std::string_view inside = text_.substr(next_ + 1, close - next_ - 1);
  next_ = close + 1;
  if (inside.find('"') == kNowhere) return inside;
  std::string& cell = unescaped_.emplace_back();
  for (size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) cell += inside[i];
  return cell;
}

}  // namespace zoo
