#include "zoo/ops/core/sparse_text.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <unordered_map>

#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/words.h"

namespace zoo {
namespace {

using Text = std::string_view;

// Splits at the first `mark`. Without one, the second half is empty and has no data.
std::pair<Text, Text> Cut(Text text, char mark) {
  const size_t at = text.find(mark);
  if (at == text.npos) return {text, {}};
  return {text.substr(0, at), text.substr(at + 1)};
}

// VW has no comments, and its tag may start with #, as in `#2|f c`.
bool IsComment(Text line, bool is_vw) {
  return line[0] == '#' && !(is_vw && line.find('|') != line.npos && !IsSpace(line[1]));
}

// Calls visit(line, start) for the lines that are neither blank nor a comment.
template <class Visit>
void ForEachLine(Text block, bool is_vw, const Visit& visit) {
  for (size_t start = 0, end; start < block.size(); start = end + 1) {
    end = std::min(block.find('\n', start), block.size());
    const Text line = block.substr(start, end - start);
    const size_t first = line.find_first_not_of(" \t\r");
    if (first != line.npos && !IsComment(line.substr(first), is_vw)) visit(line, start);
  }
}

float Value(Text text, Text word) {
  const std::optional<float> value = TextToNumber(text);
  if (!value || std::isnan(*value)) Fail(Quoted(word), " has a value that is not a finite number");
  return *value;
}

int64_t Index(Text text, Text word, const char* form) {
  uint64_t index = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), index);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size()) {
    Fail(Quoted(word), " is not of the form ", form);
  }
  return index;
}

// Where the features of one column go.
struct Sink {
  void Add(int64_t id, float value, Text name) {
    if (spelled) (names.empty() ? names : names += ' ') += name;
    if (!column || value == 0) return;
    column->ids.push_back(id);
    if (value != 1) AddValue(value, name);
  }

  __attribute__((noinline)) void AddValue(float value, Text name) {
    if (field->role != Field::kPairs) {
      Fail(Quoted(name), " has a value other than 1, which would be lost; train with a --config ",
           "that gives ", Quoted(field->column), " `weights: ", field->column, "_weights`");
    }
    column->weights.resize(column->ids.size() - 1, 1);
    column->weights.push_back(value);
  }

  void EndSample() {
    if (!column) return;
    const size_t begin = column->ends.empty() ? 0 : column->ends.back();
    if (!field->separator && column->ids.size() > begin + 1) {
      Fail(Quoted(field->column), " holds several ids; give the feature `kind: ids`");
    }
    if (column->ids.size() - begin > kMaxListItems)
      Fail(Quoted(field->column), " has more than 1,048,576 items");
    column->ends.push_back(column->ids.size());
    if (!column->weights.empty()) column->weights.resize(column->ids.size(), 1);
  }

  const Field* field = nullptr;
  IdColumn* column = nullptr;
  bool spelled = false;  // Whether a field wants the names as text.
  std::string names;
};

class Parser {
 public:
  Parser(Text block, const std::vector<Field>& fields, const SparseDialect& dialect)
      : samples(EmptySamples(fields, block)), block_(block), dialect_(dialect) {
    IdColumn* column = samples.id_columns.data();
    for (const Field& field : fields) {
      if (field.holds_ids()) {
        column->ids.reserve(block.size() / 8 / samples.id_columns.size());
        sinks_[field.column].field = &field;
        sinks_[field.column].column = column++;
        continue;
      }
      const Text own[] = {"label", "qid", "comment", "importance", "tag"};
      const int cell = std::find(own, own + kOwnCells, field.column) - own;
      cell_fields_.push_back(field);
      cell_of_.push_back(cell < kOwnCells ? cell : kOwnCells + spelled_.size());
      if (cell < kOwnCells) {
        wanted_[cell] = true;
      } else {
        spelled_.push_back(&sinks_[field.column]);
        spelled_.back()->spelled = true;
      }
    }
    for (const std::string& name : dialect.skipped) sinks_[name];
  }

  void Read(Text line, size_t start) {
    cells_.assign(kOwnCells, {});
    if (dialect_.format == "vw") {
      ReadVw(line);
    } else {
      const auto [features, comment] = Cut(line, '#');
      Words words = WordsOf(features);
      if (words.More() && words.Peek().find(':') == Text::npos) cells_[kLabel] = words.Take();
      cells_[kComment] = Trimmed(comment);
      dialect_.format == "libsvm" ? ReadIndices(words, start) : ReadFields(words);
      if (wanted_[kImportance] && !dialect_.line_starts.empty()) ReadLineWeight(start);
    }
    Require(!wanted_[kLabel] || !cells_[kLabel].empty(), "the line has no label");
    for (const Sink* sink : spelled_) cells_.push_back(sink->names);
    ReadRecord(cells_, cell_of_.data(), cell_fields_, samples);
    for (auto& [name, sink] : sinks_) sink.EndSample(), sink.names.clear();
  }

  Samples samples;

 private:
  enum Cell { kLabel, kQuery, kComment, kImportance, kTag, kOwnCells };

  Words WordsOf(Text text) const { return {text, block_.data() + block_.size()}; }

  static Text Trimmed(Text text) {
    while (!text.empty() && IsSpace(text.front())) text.remove_prefix(1);
    while (!text.empty() && IsSpace(text.back())) text.remove_suffix(1);
    return text;
  }

  Sink& SinkFor(const char* prefix, Text name) {
    const auto found = sinks_.find(name_.assign(prefix).append(name));
    if (found != sinks_.end()) return found->second;
    if (!dialect_.skips_all) {
      Fail(Quoted(name_), " is too rare to have been seen when the schema was inferred, and would ",
           "be lost; add it to the features in a --config");
    }
    return nowhere_;
  }

  void ReadIndices(Words& words, size_t start) {
    if (words.More() && words.Peek().substr(0, 4) == "qid:")
      cells_[kQuery] = words.Take().substr(4);
    if (const auto& starts = dialect_.query_starts; !starts.empty()) {
      Require(!cells_[kQuery].data(), "the line has a qid, though a .query file gives the groups");
      const int64_t place = dialect_.block_start + start;
      const auto later = std::upper_bound(starts.begin(), starts.end(), place);
      Require(later != starts.begin(), "the line comes before the first group");
      query_ = std::to_string(dialect_.query_keys[later - starts.begin() - 1]);
      cells_[kQuery] = query_;
    }
    Require(!wanted_[kQuery] || !cells_[kQuery].empty(), "the line has no qid:N after its label");
    Sink& sink = SinkFor("features", "");
    for (int64_t index; words.More();) {
      if (!sink.spelled && words.TakeIndexOfOne(false, index)) {
        sink.Add(index, 1, {});
        continue;
      }
      const Text word = words.Take();
      const auto [name, value] = Cut(word, ':');
      if (!value.data() || value.find(':') != value.npos) {
        Fail(Quoted(word), " is not of the form index:value; is the --format right?");
      }
      sink.Add(Index(name, word, "index:value"), Value(value, word), name);
    }
  }

  void ReadLineWeight(size_t start) {
    const auto& starts = dialect_.line_starts;
    const int64_t place = dialect_.block_start + start;
    const auto found = std::lower_bound(starts.begin(), starts.end(), place);
    Require(found != starts.end(), "the .weight file has no weight for this line");
    const float weight = dialect_.line_weights[found - starts.begin()];
    const char* end = std::to_chars(weight_, std::end(weight_), weight).ptr;
    cells_[kImportance] = Text(weight_, end - weight_);
  }

  void ReadFields(Words& words) {
    const bool by_position = dialect_.format == "libfm";
    const char* form = by_position ? "index:value" : "field:index:value";
    constexpr uint64_t kRemembered = 1 << 12;
    for (uint64_t position = 0; words.More(); ++position) {
      const Text word = words.Take();
      const auto [field, rest] = by_position ? std::pair(Text(), word) : Cut(word, ':');
      const auto [name, value] = Cut(rest, ':');
      if (!value.data()) Fail(Quoted(word), " is not of the form ", form);
      const uint64_t number = by_position ? position : Index(field, word, form);
      if (number < kRemembered && number >= by_field_.size()) by_field_.resize(number + 1);
      Sink* sink = number < kRemembered ? by_field_[number] : nullptr;
      if (!sink) sink = &SinkFor("field_", std::to_string(number));
      if (number < kRemembered) by_field_[number] = sink;
      sink->Add(Index(name, word, form), Value(value, word), name);
    }
  }

  void ReadVw(Text line) {
    const auto [head, namespaces] = Cut(line, '|');
    Require(namespaces.data(), "a VW line needs a | before its features");
    ReadVwHead(head);
    ForEachItem(namespaces, '|', [&](Text text) {
      Words words = WordsOf(text);
      const Text title = words.Take();
      const auto [space, scale_text] = Cut(title, ':');
      const float scale = scale_text.data() ? Value(scale_text, title) : 1;
      if (!words.More()) return;
      Sink& sink = SinkFor(space.empty() ? "features" : "ns_", space);
      for (int64_t index; words.More();) {
        if (scale == 1 && !sink.spelled && words.TakeIndexOfOne(true, index)) {
          sink.Add(index, 1, {});
          continue;
        }
        const Text word = words.Take();
        const auto [name, value] = Cut(word, ':');
        if (name.empty()) Fail(Quoted(word), " has no name");
        const float scaled = scale * (value.data() ? Value(value, word) : 1);
        if (!std::isfinite(scaled)) Fail(Quoted(word), " is too large once scaled");
        sink.Add(TextToId(name, sink.field ? sink.field->id_rule : kIdRule), scaled, name);
      }
    });
  }

  void ReadVwHead(Text head) {
    Words words = WordsOf(head);
    cells_[kImportance] = "1";
    for (int numbers = 0; words.More();) {
      const Text word = words.Take();
      const bool touches_bar = word.data() + word.size() == head.data() + head.size();
      if (!cells_[kTag].data() && (word[0] == '\'' || touches_bar)) {
        cells_[kTag] = word.substr(word[0] == '\'');
        if (wanted_[kLabel] && !numbers && word[0] != '\'') {
          Fail(Quoted(word),
               " touches the |, which makes it a tag; a label needs a space after it");
        }
      } else if (numbers < 2 && !cells_[kTag].data()) {
        cells_[numbers++ ? kImportance : kLabel] = word;
      } else {
        Fail(Quoted(word), " is more than label, importance and tag; a base score is not read");
      }
    }
  }

  const Text block_;
  const SparseDialect& dialect_;
  std::unordered_map<std::string, Sink> sinks_;
  Sink nowhere_;
  std::vector<Sink*> by_field_, spelled_;
  std::vector<Field> cell_fields_;
  std::vector<int32_t> cell_of_;
  std::vector<Text> cells_;
  bool wanted_[kOwnCells] = {};
  std::string name_, query_;
  char weight_[24];
};

}  // namespace

Samples ParseSparse(Text block, const std::vector<Field>& fields, const SparseDialect& dialect) {
  Parser parser(block, fields, dialect);
  ForEachLine(block, dialect.format == "vw", [&](Text line, size_t start) {
    try {
      parser.Read(line, start);
    } catch (const Error& error) {
      throw RecordError(error.what(), start);
    }
  });
  return std::move(parser.samples);
}

std::vector<int64_t> SampleStarts(Text block) {
  std::vector<int64_t> starts;
  ForEachLine(block, false, [&](Text, size_t start) { starts.push_back(start); });
  return starts;
}

}  // namespace zoo
