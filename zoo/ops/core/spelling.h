// The one spelling of a value that tools write in several ways. ops/ids.py has the twin.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace zoo {

// Of a boolean, a decimal or a time; nothing for any other text.
//   TRUE -> 1    1.50 -> 1.5    2.5E-3 -> 0.0025    2024-03-01T00:00:00.000Z -> 2024-03-01
std::optional<std::string> PlainSpelling(std::string_view text);

}  // namespace zoo
