// Decodes the blocks of a shard. zoo/data/shard_file.py writes them, and describes the layout.
#pragma once

#include <string_view>
#include <vector>

#include "zoo/ops/core/samples.h"

namespace zoo {

// Which of a block's columns make up one sample table, by their numbers.
struct TableColumns {
  int size;                  // Any column with a value for each row.
  std::vector<int> lists;    // Each a column of lengths; those of the ids and weights follow it.
  std::vector<int> numbers;  // Each a column of floats.
  std::vector<int> text;     // Each a column of lengths; that of the bytes follows it.
};

Samples DecodeTable(std::string_view block, const TableColumns& wanted);

}  // namespace zoo
