// Parses blocks of XDL's text: sample id|group id|sparse|dense|labels|timestamp
#pragma once

#include "zoo/ops/core/fields.h"

namespace zoo {

// A field's column is a feature's name, or sample_id, group_id, timestamp, label or label_N.
// Throws RecordError.
Samples ParseXdl(std::string_view block, const std::vector<Field>& fields);

}  // namespace zoo
