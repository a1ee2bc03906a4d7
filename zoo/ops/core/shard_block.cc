#include "zoo/ops/core/shard_block.h"

#include <cstring>

namespace zoo {
namespace {

// Constant columns take no bytes, so what a block unpacks to needs bounds of its own.
constexpr int64_t kMaxRows = 1 << 16, kMaxConstantItems = 1 << 24;

// `count` integers, each `base` plus an unsigned number of `width` bytes.
struct Column {
  uint32_t count;
  uint8_t width;
  uint64_t base;
  const char* data;

  template <class T>
  std::vector<T> Values() const {
    std::vector<T> values(count, T(base));
    if (width == 1) AddTo<uint8_t>(values);
    if (width == 2) AddTo<uint16_t>(values);
    if (width == 4) AddTo<uint32_t>(values);
    if (width == 8) AddTo<uint64_t>(values);
    return values;
  }

  std::vector<float> Floats() const {
    std::vector<float> floats(count);
    if (count) std::memcpy(floats.data(), Values<uint32_t>().data(), count * sizeof(float));
    return floats;
  }

  template <class Stored, class T>
  void AddTo(std::vector<T>& values) const {
    for (size_t i = 0; i < values.size(); ++i) {
      Stored stored;
      std::memcpy(&stored, data + i * sizeof stored, sizeof stored);
      values[i] = T(base + stored);
    }
  }
};

std::vector<Column> SplitColumns(std::string_view block) {
  const auto take = [&](uint64_t bytes) {
    Require(bytes <= block.size(), "a column runs past the end of its block");
    const char* start = block.data();
    block.remove_prefix(bytes);
    return start;
  };
  std::vector<Column> columns;
  while (!block.empty()) {
    Column& column = columns.emplace_back();
    std::memcpy(&column.count, take(4), 4);
    std::memcpy(&column.width, take(1), 1);
    std::memcpy(&column.base, take(8), 8);
    const int width = column.width;
    Require(width <= 8 && (width & (width - 1)) == 0, "a column has an impossible size");
    column.data = take(uint64_t{column.count} * width);
  }
  return columns;
}

std::vector<int32_t> Ends(const Column& lengths, int64_t rows, int64_t values) {
  Require(lengths.count == rows, "the columns differ in length");
  std::vector<int32_t> ends;
  int64_t end = 0;
  for (uint32_t length : lengths.Values<uint32_t>()) ends.push_back(end += length);
  Require(end == values, "the lengths of a list do not fit its values");
  return ends;
}

}  // namespace

Samples DecodeTable(std::string_view block, const TableColumns& wanted) {
  const std::vector<Column> columns = SplitColumns(block);
  const auto column = [&](int64_t number) {
    Require(number >= 0 && number < int64_t(columns.size()), "a block lacks column ", number);
    return columns[number];
  };
  Samples table;
  const int64_t rows = table.size = column(wanted.size).count;
  Require(rows <= kMaxRows, "a block has too many rows");
  int64_t room = std::min<int64_t>(kMaxConstantItems + block.size(), INT32_MAX);
  const auto items = [&](int64_t number) {
    Require((room -= column(number).count) >= 0, "a block has too many items");
    return column(number);
  };
  for (int64_t at : wanted.lists) {
    const Column ids = items(at + 1), weights = column(at + 2);
    Require(weights.count == 0 || weights.count == ids.count, "the weights do not fit the ids");
    table.id_columns.push_back(
        {ids.Values<int64_t>(), weights.Floats(), Ends(column(at), rows, ids.count)});
  }
  table.numbers.resize(rows * wanted.numbers.size());
  for (size_t i = 0; i < wanted.numbers.size(); ++i) {
    Require(column(wanted.numbers[i]).count == rows, "the columns differ in length");
    const std::vector<float> values = column(wanted.numbers[i]).Floats();
    for (int64_t row = 0; row < rows; ++row) {
      table.numbers[row * wanted.numbers.size() + i] = values[row];
    }
  }
  table.text.resize(rows * wanted.text.size());
  for (size_t i = 0; i < wanted.text.size(); ++i) {
    const std::vector<char> bytes = items(wanted.text[i] + int64_t{1}).Values<char>();
    const std::vector<int32_t> ends = Ends(column(wanted.text[i]), rows, bytes.size());
    for (int64_t row = 0; row < rows; ++row) {
      table.text[row * wanted.text.size() + i].assign(bytes.begin() + (row ? ends[row - 1] : 0),
                                                      bytes.begin() + ends[row]);
    }
  }
  return table;
}

}  // namespace zoo
