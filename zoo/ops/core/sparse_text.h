// Parses the formats whose lines list their non-zero features:
//
//   libsvm   label [qid:N] index:value ... [# comment]
//   libfm    label index:value ..., where the Nth term is field N
//   libffm   label field:index:value ...
//   vw       label [importance] ['tag]|namespace[:scale] name[:value] ... |...
#pragma once

#include "zoo/ops/core/fields.h"

namespace zoo {

struct SparseDialect {
  std::string format;
  // Columns of features that no field wants. Any other is an error, unless `skips_all`.
  std::vector<std::string> skipped;
  bool skips_all = false;
  // LightGBM's queries: where each one's first line starts, its key, and where the block starts.
  Span<const int64_t> query_starts, query_keys;
  int64_t block_start = 0;
  // And its sample weights: where each line starts, and its weight.
  Span<const int64_t> line_starts;
  Span<const float> line_weights;
};

// A field's column is label, qid, comment, importance or tag; or else it holds features, and is
// features, field_N or ns_NAME. Throws RecordError.
Samples ParseSparse(std::string_view block, const std::vector<Field>& fields,
                    const SparseDialect& dialect);

// Where the LIBSVM lines that hold a sample start.
std::vector<int64_t> SampleStarts(std::string_view block);

}  // namespace zoo
