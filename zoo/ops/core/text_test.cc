#include <gmock/gmock.h>

#include <fstream>
#include <random>

#include "zoo/ops/core/cells.h"
#include "zoo/ops/core/csv.h"
#include "zoo/ops/core/records.h"
#include "zoo/ops/core/text_reader.h"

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
