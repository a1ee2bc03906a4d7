// libFuzzer's entry to the C++ parsers. FUZZ_TARGET names one; an input's first byte sets its mode.
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <map>

#include "zoo/ops/core/blocks.h"
#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/corpus.h"
#include "zoo/ops/core/csv.h"
#include "zoo/ops/core/examples.h"
#include "zoo/ops/core/frames.h"
#include "zoo/ops/core/json_lines.h"
#include "zoo/ops/core/shard_block.h"
#include "zoo/ops/core/sparse_text.h"
#include "zoo/ops/core/text_reader.h"
#include "zoo/ops/core/xdl.h"

namespace zoo {

uint64_t Fingerprint(std::string_view text) { return std::hash<std::string_view>()(text); }

namespace {

using Text = std::string_view;

void Holds(bool truth) {
  if (!truth) std::abort();
}

// The kernels copy these into tensors whose sizes come from `size`.
void CheckShape(const Samples& samples, size_t id_columns, size_t numbers, size_t labels) {
  const size_t size = samples.size;
  Holds(samples.id_columns.size() == id_columns && samples.numbers.size() == size * numbers &&
        samples.labels.size() == size * labels);
  for (const IdColumn& column : samples.id_columns) {
    Holds(column.ends.size() == size &&
          (size ? size_t(column.ends.back()) : 0) == column.ids.size());
    Holds(column.weights.empty() || column.weights.size() == column.ids.size());
  }
}

void ParseText(Text text, int mode, size_t id_columns, size_t numbers, const ParsePiece& parse) {
  const ParsedBlock parsed = ParseBlock(text, {bool(mode & 1), bool(mode & 2)}, parse);
  for (const Samples& samples : parsed.pieces) CheckShape(samples, id_columns, numbers, 1);
}

void Csv(int mode, Text text) {
  static const std::vector<Field> fields = {{Field::kBinary, "y", 0, 1},
                                            {Field::kIds, "a", '|', 1, kIdRule, true},
                                            {Field::kIdWeights, "w", '|', 1},
                                            {Field::kNumbers, "x", 0, 1},
                                            {Field::kNumbers, "v", ',', 2, kIdRule, true},
                                            {Field::kText, "a", 0, 1},
                                            {Field::kGroup, "x", 0, 1}};
  static const std::vector<int32_t> cell_of = {0, 1, 2, 3, 4, 1, 3};
  static const std::vector<std::string> header = {"y", "a", "w", "x", "v"};
  const CsvDialect dialect{mode & 2 ? ';' : ',', !(mode & 4), 5, cell_of, mode >> 3 & 7, header};
  ParseText(text, mode, 1, 3, [&](Text piece, size_t) { return ParseCsv(piece, fields, dialect); });
}

void Xdl(int mode, Text text) {
  static const std::vector<Field> fields = {{Field::kPairs, "a", ',', 1},
                                            {Field::kKeys, "b", 0, 1},
                                            {Field::kNumbers, "v", ',', 2},
                                            {Field::kValue, "label_1", 0, 1}};
  ParseText(text, mode, 2, 2, [&](Text piece, size_t) { return ParseXdl(piece, fields); });
}

void Sparse(int mode, Text text) {
  static const std::vector<Field> fields = {
      {Field::kPairs, "features", ' ', 1}, {Field::kKeys, "field_1", 0, 1},
      {Field::kPairs, "ns_a", ' ', 1},     {Field::kGrade, "label", 0, 1},
      {Field::kText, "ns_a", 0, 1},        {Field::kText, "tag", 0, 1},
      {Field::kText, "importance", 0, 1}};
  static const std::vector<int64_t> queries = {0, 20};
  static const std::vector<float> weights = {0.5, 2};
  const char* formats[] = {"libsvm", mode & 16 ? "libfm" : "libffm", "vw", "libsvm"};
  SparseDialect dialect{formats[mode >> 1 & 3], {"field_2"}, bool(mode & 8)};
  if ((mode >> 1 & 3) == 3) dialect.query_starts = dialect.query_keys = queries;
  if (mode & 32) dialect.line_starts = queries, dialect.line_weights = weights;
  ParseText(text, mode, 3, 0,
            [&](Text piece, size_t) { return ParseSparse(piece, fields, dialect); });
}

const std::vector<Field> kNamedFields = {
    {Field::kNamed, "y", 0, 1, kIdRule, false, {{1, 0}}},
    {Field::kIds, "a", '|', 1},
    {Field::kIdWeights, "w", '|', 1},
    {Field::kIds, "u.b", '|', 1, kIdRule, true, {}, true, true},
    {Field::kNumbers, "x", 0, 1},
    {Field::kNumbers, "v", ',', 2, kIdRule, true},
    {Field::kText, "a", '|', 1},
    {Field::kGroup, "x", 0, 1}};

void JsonLines(int mode, Text text) {
  ParseText(text, mode, 2, 3,
            [&](Text piece, size_t) { return ParseJsonLines(piece, kNamedFields); });
}

// The parts between bytes 0xfe, in frames. The fuzzer would never guess a checksum.
std::string Framed(Text records) {
  std::string frames;
  const auto append = [&](Text bytes) {
    const uint32_t crc = MaskedCrc(bytes);
    frames.append(bytes).append(reinterpret_cast<const char*>(&crc), sizeof crc);
  };
  ForEachItem(records, '\xfe', [&](Text record) {
    const uint64_t length = record.size();
    append({reinterpret_cast<const char*>(&length), sizeof length}), append(record);
  });
  return frames;
}

void Examples(int mode, Text records) {
  const auto parse = [](Text piece, size_t) { return ParseExamples(piece, kNamedFields); };
  const ParsedBlock parsed = ParseFrames(Framed(records), {bool(mode & 1), false}, parse);
  for (const Samples& samples : parsed.pieces) CheckShape(samples, 2, 3, 1);
}

void ShardBlock(int, Text block) { CheckShape(DecodeTable(block, {0, {0}, {3}, {4}}), 1, 1, 0); }

std::string Saved(Text bytes, const char* suffix) {
  const std::string path = std::string(std::getenv("FUZZ_SCRATCH")) + "/input" + suffix;
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

void TextFile(int mode, Text bytes) {
  const std::string path = Saved(bytes, ".txt");
  const int64_t cut = 1 + mode / 2;
  const std::vector<TextRange> whole = {{path, 0, TextRange::kToTheEnd, ','}};
  const std::vector<TextRange> halves = {{path, 0, cut, 0}, {path, cut, 1 << 20, 0}};
  UnitReader reader(mode & 1 ? halves : whole);
  size_t read = 0;
  for (const TextBlock& block : reader.NextWindow(1 << 22)) read += block.text.size();
  Holds(read == bytes.size() || bytes.substr(0, 2) == "\x1f\x8b");
}

// Cut anywhere, a whole file gives each frame once.
void FramedFile(int mode, Text records) {
  const std::string frames = Framed(records.substr(0, records.size() - records.size() / 8));
  const bool is_whole = mode & 1;
  const std::string path = Saved(is_whole ? frames : frames + std::string(records), ".tfrecord");
  const int64_t cut = 1 + mode / 2;
  UnitReader reader({{path, 0, cut, TextRange::kFramed}, {path, cut, 1 << 20, TextRange::kFramed}});
  size_t read = 0;
  for (const TextBlock& block : reader.NextWindow(1 << 22)) read += block.text.size();
  Holds(read == frames.size() || !is_whole);
}

void Corpus(int mode, Text bytes) {
  const std::vector<int64_t> begins = {0, mode % 8}, ends = {mode / 16, 12};
  const size_t cut = bytes.size() - std::min<size_t>(bytes.size(), 96);
  ReadCorpus(Saved(bytes.substr(0, cut), ".idx"), Saved(bytes.substr(cut), ".bin"), begins, ends);
}

}  // namespace
}  // namespace zoo

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace zoo;
  static const std::map<std::string, void (*)(int, Text)> targets = {{"csv", Csv},
                                                                     {"xdl", Xdl},
                                                                     {"sparse", Sparse},
                                                                     {"json_lines", JsonLines},
                                                                     {"examples", Examples},
                                                                     {"framed_file", FramedFile},
                                                                     {"shard_block", ShardBlock},
                                                                     {"text_file", TextFile},
                                                                     {"corpus", Corpus}};
  static const auto target = targets.at(std::getenv("FUZZ_TARGET"));
  try {
    if (size) target(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  } catch (const Error&) {
  }
  return 0;
}
