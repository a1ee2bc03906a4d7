// Ops that read text files and shards.
#include "tensorflow/core/lib/io/record_reader.h"
#include "tensorflow/core/platform/fingerprint.h"
#include "zoo/ops/core/blocks.h"
#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/csv.h"
#include "zoo/ops/core/examples.h"
#include "zoo/ops/core/frames.h"
#include "zoo/ops/core/json_lines.h"
#include "zoo/ops/core/shard_block.h"
#include "zoo/ops/core/sparse_text.h"
#include "zoo/ops/core/text_reader.h"
#include "zoo/ops/core/xdl.h"
#include "zoo/ops/kernels/glue.h"

namespace zoo {

uint64_t Fingerprint(std::string_view text) { return tf::Fingerprint64(text); }

namespace {

struct TextToIds {
  TextToIds(tf::OpKernelConstruction* setup) : rule(Attr<int>(setup, "rule")) {}

  void Run(const Call& call) const {
    const auto text = call.In<tf::tstring>(0);
    const auto ids = call.Out<int64_t>(0, {text.size()});
    for (int64_t i = 0; i < text.size(); ++i) ids[i] = TextToId(text[i], rule);
  }

  int rule;
};

ZOO_OP(TextToIds).Input("text: string").Output("ids: int64").Attr("rule: int");

struct SplitLists {
  SplitLists(tf::OpKernelConstruction* setup)
      : separator(Attr<int>(setup, "separator")), tidy(Attr<bool>(setup, "tidy")) {}

  void Run(const Call& call) const {
    const auto cells = call.In<tf::tstring>(0);
    const auto lengths = call.Out<int32_t>(1, {cells.size()});
    std::vector<std::string_view> items;
    for (int64_t i = 0; i < cells.size(); ++i) {
      const size_t before = items.size();
      ForEachListItem(cells[i], separator, tidy, [&](auto item) { items.push_back(item); });
      lengths[i] = items.size() - before;
    }
    std::copy(items.begin(), items.end(), call.Out<tf::tstring>(0, {int64_t(items.size())}).data());
  }

  char separator;
  bool tidy;
};
ZOO_OP(SplitLists)
    .Input("cells: string")
    .Output("items: string")
    .Output("lengths: int32")
    .Attr("separator: int")
    .Attr("tidy: bool");

struct ReaderResource : tf::ResourceBase, UnitReader {
  using UnitReader::UnitReader;
  std::string DebugString() const override { return "zoo.UnitReader"; }
  std::mutex lock;
};

struct OpenText : NoAttrs {
  void Run(const Call& call) const {
    const auto paths = call.In<tf::tstring>(0);
    const auto begins = call.In<int64_t>(1), ends = call.In<int64_t>(2);
    const auto delimiters = call.In<int32_t>(3);
    Require(begins.size() == paths.size() && ends.size() == paths.size() &&
                delimiters.size() == paths.size(),
            "each path needs a begin, an end and a delimiter");
    std::vector<TextRange> ranges;
    for (int64_t i = 0; i < paths.size(); ++i) {
      ranges.push_back({paths[i], begins[i], ends[i], char(delimiters[i])});
    }
    call.Own(0, new ReaderResource(ranges));
  }
};

ZOO_OP(OpenText)
    .Input("paths: string")
    .Input("begins: int64")
    .Input("ends: int64")
    .Input("delimiters: int32")
    .Output("reader: resource");

struct ReadText : NoAttrs {
  void Run(const Call& call) const {
    const auto reader = call.Find<ReaderResource>(0);
    std::lock_guard<std::mutex> hold(reader->lock);
    const std::vector<TextBlock> window = reader->NextWindow(call.Scalar<int64_t>(1));
    const int64_t size = window.size();
    const auto text = call.Out<tf::tstring>(0, {size});
    const auto ranges = call.Out<int32_t>(1, {size});
    const auto offsets = call.Out<int64_t>(2, {size});
    for (int64_t i = 0; i < size; ++i) {
      text[i] = window[i].text;
      ranges[i] = window[i].range;
      offsets[i] = window[i].offset;
    }
  }
};

ZOO_OP(ReadText)
    .Input("reader: resource")
    .Input("bytes: int64")
    .Output("text: string")
    .Output("ranges: int32")
    .Output("offsets: int64");

// Every parser takes blocks with their places, and gives a flat Batch and each block's size.
#define ZOO_PARSER_OP(Op)          \
  ZOO_OP(Op)                       \
      .Input("text: string")       \
      .Input("paths: string")      \
      .Input("starts: int64")      \
      .Output("ids: int64")        \
      .Output("offsets: int32")    \
      .Output("id_weights: float") \
      .Output("numbers: float")    \
      .Output("labels: float")     \
      .Output("weights: float")    \
      .Output("groups: int64")     \
      .Output("kept: string")      \
      .Output("sizes: int32")

// How many values of each kind a sample has.
struct SampleShape {
  int id_features = 0, numbers = 0, labels = 0, weights = 0, groups = 0, text = 0;
  bool id_weights = false;
};

void Output(const Call& call, const SampleShape& shape, const std::vector<Samples>& blocks) {
  int64_t samples = 0;
  int32_t* sizes = call.Out<int32_t>(8, {int64_t(blocks.size())}).data();
  for (const Samples& block : blocks) samples += * sizes++ = block.size;
  const int64_t ids = CountIds(blocks);
  float* id_weights = call.Out<float>(2, {shape.id_weights ? ids : 0}).data();
  JoinIdColumns(blocks, shape.id_features, call.Out<int64_t>(0, {ids}).data(),
                call.Out<int32_t>(1, {shape.id_features * samples + 1}).data(),
                shape.id_weights ? id_weights : nullptr);
  const auto join = [&](auto column, auto output) {
    auto next = output.begin();
    for (const Samples& block : blocks) {
      next = std::copy((block.*column).begin(), (block.*column).end(), next);
    }
  };
  join(&Samples::numbers, call.Out<float>(3, {samples, shape.numbers}));
  join(&Samples::labels, call.Out<float>(4, {samples, shape.labels}));
  join(&Samples::weights, call.Out<float>(5, {samples, shape.weights}));
  join(&Samples::groups, call.Out<int64_t>(6, {samples, shape.groups}));
  join(&Samples::text, call.Out<tf::tstring>(7, {samples, shape.text}));
}

struct FieldParser {
  FieldParser(tf::OpKernelConstruction* setup)
      : rules{Attr<bool>(setup, "skips_bad"), Attr<bool>(setup, "needs_utf8")} {
    const auto roles = Attr<std::vector<std::string>>(setup, "roles");
    const auto columns = Attr<std::vector<std::string>>(setup, "columns");
    const auto separators = Attr<std::vector<int>>(setup, "separators");
    const auto widths = Attr<std::vector<int>>(setup, "widths");
    const auto id_rules = Attr<std::vector<int>>(setup, "id_rules");
    const auto tidy = Attr<std::vector<bool>>(setup, "tidy");
    const auto splits_items = Attr<std::vector<bool>>(setup, "splits_items");
    const auto bags = Attr<std::vector<bool>>(setup, "bags");
    Require(columns.size() == roles.size() && separators.size() == roles.size() &&
                widths.size() == roles.size() && id_rules.size() == roles.size() &&
                tidy.size() == roles.size() && splits_items.size() == roles.size() &&
                bags.size() == roles.size(),
            "the fields' attributes differ in length");
    // The ids of all the class labels' names, end to end. Such a field is as wide as it has names.
    const auto classes = Attr<std::vector<int64_t>>(setup, "classes");
    size_t next_class = 0;
    for (size_t i = 0; i < roles.size(); ++i) {
      const Field::Role role = Field::RoleNamed(roles[i]);
      Require(widths[i] > 0 && widths[i] <= 1 << 20, "a field cannot be ", widths[i], " wide");
      fields.push_back({role, columns[i], char(separators[i]), widths[i], id_rules[i], tidy[i]});
      fields.back().splits_items = splits_items[i], fields.back().is_bag = bags[i];
      const bool has_classes = role == Field::kClass || role == Field::kNamed;
      for (int number = 0; has_classes && number < widths[i]; ++number) {
        Require(next_class < classes.size(), "each class needs a name");
        fields.back().classes[classes[next_class++]] = number;
      }
      shape.id_features += fields.back().holds_ids();
      shape.id_weights |= role == Field::kIdWeights || role == Field::kPairs;
      shape.numbers += role == Field::kNumbers ? widths[i] : 0;
      shape.labels += fields.back().is_label();
      shape.weights += role == Field::kWeight;
      shape.groups += role == Field::kGroup;
      shape.text += role == Field::kText;
    }
  }

  // `parse` gets a block's number, some of its text, and where that starts in it.
  template <class Parse>
  void ParseBlocks(const Call& call, const Parse& parse, bool framed = false) const {
    const auto text = call.In<tf::tstring>(0), paths = call.In<tf::tstring>(1),
               names = call.In<tf::tstring>(3);
    const auto starts = call.In<int64_t>(2);
    Require(
        paths.size() == text.size() && starts.size() == text.size() && names.size() == text.size(),
        "each block needs a place");
    std::vector<ParsedBlock> blocks(text.size());
    call.parallel()(text.size(), [&](int64_t i) {
      blocks[i] = (framed ? ParseFrames : ParseBlock)(
          text[i], rules,
          [&](std::string_view piece, size_t start) { return parse(i, piece, start); });
    });
    std::vector<Samples> pieces;
    std::vector<int64_t> bad_lines;
    std::vector<tf::tstring> bad_text, bad_causes;
    for (int64_t i = 0; i < text.size(); ++i) {
      std::move(blocks[i].pieces.begin(), blocks[i].pieces.end(), std::back_inserter(pieces));
      for (const BadRecord& bad : blocks[i].bad) {
        if (!rules.skips_bad)
          Fail(std::string(names[i]), framed ? ", record " : ", line ",
               (framed ? FrameAt : LineAt)(paths[i], starts[i]) + bad.line, ": ", bad.cause);
        bad_lines.push_back(bad.line), bad_text.push_back(bad.text),
            bad_causes.push_back(bad.cause);
      }
    }
    Output(call, shape, pieces);
    call.Out(9, bad_lines), call.Out(10, bad_text), call.Out(11, bad_causes);
  }

  Strictness rules;
  std::vector<Field> fields;
  SampleShape shape;
};

#define ZOO_FIELD_PARSER_OP(Op)         \
  ZOO_PARSER_OP(Op)                     \
      .Input("names: string")           \
      .Output("bad_lines: int64")       \
      .Output("bad_text: string")       \
      .Output("bad_causes: string")     \
      .Attr("needs_utf8: bool")         \
      .Attr("skips_bad: bool")          \
      .Attr("roles: list(string)")      \
      .Attr("columns: list(string)")    \
      .Attr("separators: list(int)")    \
      .Attr("id_rules: list(int)")      \
      .Attr("tidy: list(bool)")         \
      .Attr("splits_items: list(bool)") \
      .Attr("bags: list(bool)")         \
      .Attr("classes: list(int)")       \
      .Attr("widths: list(int)")

struct ParseCsv : FieldParser {
  ParseCsv(tf::OpKernelConstruction* setup)
      : FieldParser(setup), quotes(Attr<bool>(setup, "quotes")) {}

  void Run(const Call& call) const {
    const auto dialects = call.In<int32_t>(4, 2);
    const auto headers = call.In<tf::tstring>(5);
    const int64_t size = fields.size(), blocks = call.tensor(0).NumElements();
    Require(dialects.size() == blocks * (size + 3) && headers.size() == blocks,
            "each block needs a dialect");
    std::vector<std::vector<std::string>> names(blocks);
    for (int64_t block = 0; block < blocks; ++block) {
      ForEachItem(headers[block], '\n', [&](auto name) { names[block].emplace_back(name); });
    }
    ParseBlocks(call, [&](int64_t block, std::string_view text, size_t) {
      const auto dialect = dialects.subspan(block * (size + 3), size + 3);
      return zoo::ParseCsv(text, fields,
                           {char(dialect[0]), quotes, dialect[1], dialect.subspan(3, size),
                            dialect[2], names[block]});
    });
  }

  bool quotes;
};

// A row of `dialects` is a block's delimiter, number of cells and habits, and each field's cell.
// A header is its cells, a line each.
ZOO_FIELD_PARSER_OP(ParseCsv)
    .Input("dialects: int32")
    .Input("headers: string")
    .Attr("quotes: bool");

struct ParseXdl : FieldParser {
  void Run(const Call& call) const {
    ParseBlocks(
        call, [&](int64_t, std::string_view text, size_t) { return zoo::ParseXdl(text, fields); });
  }
};

ZOO_FIELD_PARSER_OP(ParseXdl);

struct ParseJsonLines : FieldParser {
  void Run(const Call& call) const {
    ParseBlocks(call, [&](int64_t, std::string_view text, size_t) {
      return zoo::ParseJsonLines(text, fields);
    });
  }
};

ZOO_FIELD_PARSER_OP(ParseJsonLines);

struct ParseExamples : FieldParser {
  void Run(const Call& call) const {
    const auto parse = [&](int64_t, std::string_view frames, size_t) {
      return zoo::ParseExamples(frames, fields);
    };
    ParseBlocks(call, parse, /*framed=*/true);
  }
};

ZOO_FIELD_PARSER_OP(ParseExamples);

// Records in TFRecord's frames, end to end.
struct FrameRecords : NoAttrs {
  void Run(const Call& call) const {
    std::string frames;
    const auto append = [&](std::string_view bytes) {
      const uint32_t crc = MaskedCrc(bytes);
      frames.append(bytes).append(reinterpret_cast<const char*>(&crc), sizeof crc);
    };
    for (const tf::tstring& record : call.In<tf::tstring>(0)) {
      const uint64_t length = record.size();
      append({reinterpret_cast<const char*>(&length), sizeof length}), append(record);
    }
    call.Out<tf::tstring>(0, {})[0] = frames;
  }
};

ZOO_OP(FrameRecords).Input("records: string").Output("frames: string");

struct ParseSparse : FieldParser {
  ParseSparse(tf::OpKernelConstruction* setup)
      : FieldParser(setup),
        dialect{Attr<std::string>(setup, "format"),
                Attr<std::vector<std::string>>(setup, "skipped"), Attr<bool>(setup, "skips_all")} {}

  void Run(const Call& call) const {
    const auto query_starts = call.In<int64_t>(4), query_keys = call.In<int64_t>(5),
               block_starts = call.In<int64_t>(6);
    Require(query_keys.size() == query_starts.size(), "each query needs a key");
    const auto line_starts = call.In<int64_t>(7);
    const auto line_weights = call.In<float>(8);
    Require(line_weights.size() == line_starts.size(), "each line needs a weight");
    Require(block_starts.size() == call.tensor(0).NumElements(), "each block needs a start");
    ParseBlocks(call, [&](int64_t block, std::string_view text, size_t start) {
      SparseDialect own = dialect;
      own.query_starts = query_starts, own.query_keys = query_keys;
      own.line_starts = line_starts, own.line_weights = line_weights;
      own.block_start = block_starts[block] + start;
      return zoo::ParseSparse(text, fields, own);
    });
  }

  SparseDialect dialect;
};

ZOO_FIELD_PARSER_OP(ParseSparse)
    .Input("query_starts: int64")
    .Input("query_keys: int64")
    .Input("block_starts: int64")
    .Input("line_starts: int64")
    .Input("line_weights: float")
    .Attr("format: {'libsvm', 'libfm', 'libffm', 'vw'}")
    .Attr("skipped: list(string)")
    .Attr("skips_all: bool");

struct SampleStarts : NoAttrs {
  void Run(const Call& call) const { call.Out(0, zoo::SampleStarts(call.Scalar<tf::tstring>(0))); }
};

ZOO_OP(SampleStarts).Input("block: string").Output("starts: int64");

[[noreturn]] void Damaged(std::string_view path, int64_t start, std::string_view cause) {
  Fail(path, ": the shard is damaged at byte ", start, " (", cause, "); copy or convert it again");
}

// Reads the TFRecords that start at given bytes, and checks their checksums.
struct ReadRecords : NoAttrs {
  void Run(const Call& call) const {
    const auto paths = call.In<tf::tstring>(0);
    const auto starts = call.In<int64_t>(1);
    Require(starts.size() == paths.size(), "each path needs a start");
    const auto records = call.Out<tf::tstring>(0, {paths.size()});
    call.parallel()(paths.size(), [&](int64_t i) {
      std::unique_ptr<tf::RandomAccessFile> file;
      Check(tf::Env::Default()->NewRandomAccessFile(paths[i], &file));
      tf::uint64 start = starts[i];
      const tf::Status status = tf::io::RecordReader(file.get()).ReadRecord(&start, &records[i]);
      if (!status.ok()) Damaged(paths[i], starts[i], "wrong checksum, or cut short");
    });
  }
};

ZOO_OP(ReadRecords).Input("paths: string").Input("starts: int64").Output("records: string");

struct DecodeTable {
  DecodeTable(tf::OpKernelConstruction* setup)
      : columns{Attr<int>(setup, "size_column"), Attr<std::vector<int>>(setup, "list_columns"),
                Attr<std::vector<int>>(setup, "number_columns"),
                Attr<std::vector<int>>(setup, "text_columns")} {
    shape.id_features = columns.lists.size();
    shape.id_weights = Attr<bool>(setup, "weighted");
    shape.numbers = columns.numbers.size();
    shape.text = columns.text.size();
  }

  void Run(const Call& call) const {
    const auto records = call.In<tf::tstring>(0), paths = call.In<tf::tstring>(1);
    const auto starts = call.In<int64_t>(2);
    Require(paths.size() == records.size() && starts.size() == records.size(),
            "each block needs a place");
    std::vector<Samples> blocks(records.size());
    call.parallel()(records.size(), [&](int64_t i) {
      try {
        blocks[i] = zoo::DecodeTable(records[i], columns);
      } catch (const Error& error) {
        Damaged(paths[i], starts[i], error.what());
      }
    });
    Output(call, shape, blocks);
  }

  TableColumns columns;
  SampleShape shape;
};

ZOO_PARSER_OP(DecodeTable)
    .Attr("size_column: int")
    .Attr("list_columns: list(int)")
    .Attr("number_columns: list(int)")
    .Attr("text_columns: list(int)")
    .Attr("weighted: bool");

}  // namespace
}  // namespace zoo
