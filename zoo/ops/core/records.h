// The grammar of delimited text: where records end and how they split into cells.
#pragma once

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace zoo {

// The length of the longest prefix that holds only whole records. `text` starts at a record.
// A line break inside a quoted cell ends no record; a delimiter of 0 means a format without quotes.
size_t WholeRecords(std::string_view text, char delimiter);

// Walks the records of a block, and skips blank lines.
class RecordSplitter {
 public:
  RecordSplitter(std::string_view text, char delimiter, bool quotes);

  // Moves to the next record, or returns false at the end.
  bool Next();

  const std::vector<std::string_view>& cells() const { return cells_; }
  // Where the current record starts in the block.
  size_t start() const { return start_; }
  // A place in its last line; or in its first, if it could not be split.
  size_t last() const { return last_; }

 private:
  void SplitPlain(std::string_view line);
  void SplitQuoted();
  std::string_view TakeQuotedCell();

  std::string_view text_;
  char delimiter_;
  bool has_quotes_;
  size_t start_ = 0, last_ = 0, next_ = 0;
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
};

}  // namespace zoo
