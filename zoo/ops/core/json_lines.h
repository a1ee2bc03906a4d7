// Parses JSON Lines: an object on each line. A column is a key; in an inner object, `outer.inner`.
#pragma once

#include "zoo/ops/core/fields.h"

namespace zoo {

// Throws RecordError.
Samples ParseJsonLines(std::string_view block, const std::vector<Field>& fields);

}  // namespace zoo
