#include "zoo/ops/core/json_lines.h"

#include <algorithm>
#include <charconv>

#include "zoo/ops/core/named_cells.h"

namespace zoo {
namespace {

using Text = std::string_view;

constexpr int kMaxDepth = 32;

inline bool IsBlank(char c) { return c == ' ' || c == '\t' || c == '\r'; }

inline bool IsOfNumber(char c) {
  return (c >= '0' && c <= '9') || c == '.' || c == '-' || c == '+' || c == 'e' || c == 'E';
}

void AppendUtf8(uint32_t code, char*& out) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = more ? 0xff80 >> more | code >> 6 * more : code;
  for (int i = more - 1; i >= 0; --i) *out++ = 0x80 | (code >> 6 * i & 0x3f);
}

class LineParser {
 public:
  explicit LineParser(NamedCells& cells) : cells_(cells) {}

  void Read(Text line) {
    rest_ = line;
    cells_.Begin(line.size());  // An escape is longer than what it stands for.
    if (!Takes('{')) Expected("an object, which starts with {");
    ReadObject("", 1, true);
    SkipBlanks();
    if (!rest_.empty()) Expected("the end of the line after the object");
  }

 private:
  [[noreturn]] void Expected(const char* what) const {
    Fail("this is not JSON Lines: expected ", what, ", found ",
         rest_.empty() ? "the end of the line" : Quoted(rest_));
  }

  void SkipBlanks() {
    while (!rest_.empty() && IsBlank(rest_[0])) rest_.remove_prefix(1);
  }

  bool Takes(char mark) {
    SkipBlanks();
    if (rest_.empty() || rest_[0] != mark) return false;
    rest_.remove_prefix(1);
    return true;
  }

  // After its `{`. Within a list, its keys name no columns.
  void ReadObject(const std::string& prefix, int depth, bool has_columns) {
    if (Takes('}')) return;
    std::string path;
    do {
      if (!Takes('"')) Expected("a key in double quotes");
      Text name = TakeString();
      if (!prefix.empty()) name = path.assign(prefix).append(name);
      if (!Takes(':')) Expected("a colon");
      Cell* cell = has_columns ? cells_.Find(name) : nullptr;
      if (!cell && has_columns && Takes('{')) {
        ReadObject(std::string(name) + '.', Deeper(depth), true);
      } else {
        ReadValue(name, cell, depth);
      }
    } while (Takes(','));
    if (!Takes('}')) Expected("a comma or }");
  }

  void ReadValue(Text name, Cell* cell, int depth) {
    if (Takes('"')) {
      const Text text = TakeString();
      if (cell) cell->Add(text);
    } else if (Takes('[')) {
      if (cell && std::exchange(cell->is_list, true)) RefuseNested(name);
      if (Takes(']')) return;
      do ReadValue(name, cell, Deeper(depth));
      while (Takes(','));
      if (!Takes(']')) Expected("a comma or ]");
    } else if (Takes('{')) {
      if (cell) RefuseNested(name);
      ReadObject("", Deeper(depth), false);
    } else {
      const Text text = TakeLiteral();
      if (cell) cell->Add(text);
    }
  }

  [[noreturn]] static void RefuseNested(Text name) {
    Fail("column ", Quoted(name), " is neither a value nor a flat list; flatten or --ignore it");
  }

  static int Deeper(int depth) {
    Require(depth < kMaxDepth, "the object nests more than ", kMaxDepth, " deep");
    return depth + 1;
  }

  // Empty for a missing value. Python writes NaN and Infinity, though JSON has neither.
  Text TakeLiteral() {
    size_t size = 0;
    while (size < rest_.size() && IsOfNumber(rest_[size])) ++size;
    if (size && rest_[0] <= '9' && rest_[size - 1] >= '0' && rest_[size - 1] <= '9') {
      return Take(size);
    }
    for (Text word : {"null", "NaN"}) {
      if (rest_.substr(0, word.size()) == word) return Take(word.size()), Text();
    }
    for (Text word : {"true", "false", "Infinity", "-Infinity"}) {
      if (rest_.substr(0, word.size()) == word) return Take(word.size());
    }
    Expected("a value");
  }

  Text Take(size_t size) {
    const Text taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  Text TakePlainText() {
    size_t size = 0;
    while (size < rest_.size() && rest_[size] != '"' && rest_[size] != '\\') ++size;
    const Text text = Take(size);
    if (rest_.empty()) Expected("a closing quote");
    return text;
  }

  // After its opening quote.
  Text TakeString() {
    Text text = TakePlainText();
    if (Take(1)[0] == '"') return text;
    char *const begin = cells_.spelled, *out = std::copy(text.begin(), text.end(), begin);
    do {
      AppendUtf8(TakeEscape(), out);
      text = TakePlainText();
      out = std::copy(text.begin(), text.end(), out);
    } while (Take(1)[0] != '"');
    cells_.spelled = out;
    return {begin, size_t(out - begin)};
  }

  // After its backslash. Half of a surrogate pair becomes U+FFFD.
  uint32_t TakeEscape() {
    constexpr Text kLetters = "\"\\/bfnrtu", kMeanings = "\"\\/\b\f\n\r\t";
    const size_t at = rest_.empty() ? Text::npos : kLetters.find(rest_[0]);
    if (at == Text::npos) Expected("an escape after the backslash");
    if (Take(1)[0] != 'u') return kMeanings[at];
    const uint32_t high = TakeHex();
    if (high >> 11 != 0x1b) return high;
    const Text before = rest_;
    const uint32_t low = high < 0xdc00 && Take(2) == "\\u" ? TakeHex() : 0;
    if (low >> 10 == 0x37) return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
    rest_ = before;
    return 0xfffd;
  }

  uint32_t TakeHex() {
    uint32_t code = 0;
    const char* digits = rest_.data();
    if (rest_.size() < 4 || std::from_chars(digits, digits + 4, code, 16).ptr != digits + 4) {
      Expected("four hexadecimal digits");
    }
    return Take(4), code;
  }

  NamedCells& cells_;
  Text rest_;
};

}  // namespace

Samples ParseJsonLines(Text block, const std::vector<Field>& fields) {
  Samples samples = EmptySamples(fields, block);
  NamedCells cells(fields);
  LineParser parser(cells);
  for (size_t start = 0, end; start < block.size(); start = end + 1) {
    end = std::min(block.find('\n', start), block.size());
    Text line = block.substr(start, end - start);
    if (line.substr(0, 3) == "\xef\xbb\xbf") line.remove_prefix(3);  // Where files were joined.
    if (std::all_of(line.begin(), line.end(), IsBlank)) continue;
    try {
      parser.Read(line);
      cells.AddTo(samples);
    } catch (const Error& error) {
      throw RecordError(error.what(), start);
    }
  }
  return samples;
}

}  // namespace zoo
