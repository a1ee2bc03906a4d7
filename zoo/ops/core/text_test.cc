#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/csv.h"
#include "zoo/ops/core/records.h"
#include "zoo/ops/core/shard_block.h"
#include "zoo/ops/core/sparse_text.h"
#include "zoo/ops/core/text_reader.h"
#include "zoo/ops/core/xdl.h"

namespace zoo {

uint64_t Fingerprint(std::string_view text) { return 1000 + text.size(); }

namespace {

using testing::ElementsAre;

std::string RandomText(std::mt19937& random, std::string_view alphabet, int longest) {
  std::string text(random() % longest, ' ');
  for (char& c : text) c = alphabet[random() % alphabet.size()];
  return text;
}

TEST(Cells, OnlyPlainIntegersKeepTheirBits) {
  EXPECT_EQ(TextToId("7.00"), 7);
  EXPECT_EQ(TextToId("18446744073709551615"), -1);
  EXPECT_EQ(TextToId("-9223372036854775808"), INT64_MIN);
  EXPECT_EQ(TextToId("007"), 1003);
  EXPECT_EQ(TextToId("TRUE"), 1);
  EXPECT_EQ(TextToId("TRUE", 1), 1004);
  EXPECT_EQ(TextToId("1.25E+3"), 1250);
  EXPECT_EQ(TextToId("2024-03-01T00:00:00.000Z"), 1010);
  EXPECT_EQ(TextToId("18446744073709551616"), 1020);
}

TEST(Records, SplitsQuotedCells) {
  RecordSplitter records("a,\"b,\"\"c\"\"\n\",\r\n\n", ',', true);
  ASSERT_TRUE(records.Next());
  EXPECT_THAT(records.cells(), ElementsAre("a", "b,\"c\"\n", ""));
  EXPECT_FALSE(records.Next());
}

TEST(Csv, RandomTextIsParsedOrRefused) {
  const std::vector<Field> fields = {{Field::kIds, "a", '|', 1}, {Field::kNumbers, "b", 0, 1}};
  const std::vector<int32_t> cell_of = {0, 1};
  std::mt19937 random(0);
  int64_t parsed = 0;
  for (int i = 0; i < 50000; ++i) {
    const std::string text = RandomText(random, "0123456789-.e,,|\"\r\n", 40);
    ASSERT_LE(WholeRecords(text, ','), text.size());
    try {
      const Samples samples = ParseCsv(text, fields, {',', true, 2, cell_of});
      ASSERT_EQ(int64_t(samples.numbers.size()), samples.size);
      ASSERT_EQ(int64_t(samples.id_columns[0].ends.size()), samples.size);
      parsed += samples.size;
    } catch (const RecordError& error) {
      ASSERT_LT(error.offset, text.size());
    }
  }
  EXPECT_GT(parsed, 500);
}

TEST(Xdl, RandomFeaturesAreParsedOrRefused) {
  const std::vector<Field> fields = {{Field::kPairs, "a", ',', 1},
                                     {Field::kBinary, "label_1", 0, 1}};
  std::mt19937 random(0);
  int64_t ids = 0;
  for (int i = 0; i < 20000; ++i) {
    try {
      const Samples samples =
          ParseXdl("s|g|a@" + RandomText(random, "0123:,;@a", 12) + "||0,1|", fields);
      ASSERT_THAT(samples.labels, ElementsAre(1));
      ASSERT_EQ(samples.id_columns[0].weights.size(), samples.id_columns[0].ids.size());
      ids += samples.id_columns[0].ids.size();
    } catch (const RecordError& error) {
      ASSERT_EQ(error.offset, 0u);
    }
  }
  EXPECT_GT(ids, 1000);
}

TEST(SparseText, RandomLinesAreParsedOrRefused) {
  const std::vector<Field> fields = {{Field::kPairs, "features", ' ', 1},
                                     {Field::kPairs, "field_1", ' ', 1},
                                     {Field::kText, "tag", 0, 1}};
  std::mt19937 random(0);
  for (const char* format : {"libsvm", "libffm", "vw"}) {
    int64_t ids = 0;
    for (int i = 0; i < 50000; ++i) {
      const std::string text = RandomText(random, "111111112230:::  |'#\n", i % 2 ? 12 : 50);
      const std::vector<char> exact(text.begin(), text.end());  // So that a read past it is seen.
      try {
        const Samples samples =
            ParseSparse({exact.data(), exact.size()}, fields, {format, {}, true});
        for (const IdColumn& column : samples.id_columns) {
          ASSERT_EQ(int64_t(column.ends.size()), samples.size);
          ASSERT_TRUE(column.weights.empty() || column.weights.size() == column.ids.size());
          ids += column.ids.size();
        }
      } catch (const RecordError& error) {
        ASSERT_LT(error.offset, text.size());
      }
    }
    EXPECT_GT(ids, 20) << format;
  }
}

TEST(ShardBlock, IsDecodedWholeAndRefusedCut) {
  const auto column = [](uint32_t count, char width, int64_t base, const std::string& data) {
    return std::string(reinterpret_cast<char*>(&count), 4) + width +
           std::string(reinterpret_cast<char*>(&base), 8) + data;
  };
  const std::string block =
      column(2, 1, 1, {1, 0}) + column(3, 1, -1, {0, 1, 8}) + column(0, 0, 0, "");
  const TableColumns wanted{0, {0}, {}, {}};
  EXPECT_THAT(DecodeTable(block, wanted).id_columns[0].ids, ElementsAre(-1, 0, 7));
  EXPECT_THAT(DecodeTable(block, wanted).id_columns[0].ends, ElementsAre(2, 3));
  for (size_t size = 0; size < block.size(); ++size) {
    EXPECT_THROW(DecodeTable(block.substr(0, size), wanted), Error);
  }
}

TEST(UnitReader, RangesOfAnySizeCoverEachLineOnce) {
  const std::string path = testing::TempDir() + "/lines.txt";
  std::mt19937 random(0);
  for (int64_t step = 1; step < 60; ++step) {
    const std::string text = RandomText(random, "abcdef\n", 300);
    std::ofstream(path) << text;
    std::string joined;
    for (int64_t begin = 0; begin < int64_t(text.size()); begin += step) {
      UnitReader reader({{path, begin, begin + step, 0}});
      for (const TextBlock& block : reader.NextWindow(1 << 20)) joined += block.text;
    }
    ASSERT_EQ(joined, text);
  }
}

}  // namespace
}  // namespace zoo
