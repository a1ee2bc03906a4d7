// Reads stretches of an indexed corpus; data/corpus.py describes the files.
#pragma once

#include <string>
#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

constexpr int32_t kBreak = -1;  // No window reaches across it.

// The elements of each [begins[i], ends[i]), with a kBreak after each stretch and each record.
// The files are mapped only during the call, so memory does not grow with what has been read.
std::vector<int32_t> ReadCorpus(const std::string& index_path, const std::string& data_path,
                                Span<const int64_t> begins, Span<const int64_t> ends);

}  // namespace zoo
