// Parses TFRecords of tf.Example. A column is a feature, of any of the three types.
#pragma once

#include "zoo/ops/core/fields.h"

namespace zoo {

// `block` holds whole frames. Throws RecordError.
Samples ParseExamples(std::string_view block, const std::vector<Field>& fields);

}  // namespace zoo
