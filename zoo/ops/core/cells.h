// What a piece of text means as an id, a number or a label.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace zoo {

std::string_view Trim(std::string_view text);  // Of spaces.

// FarmHash's Fingerprint64. Whoever links the core supplies it; the kernels use TensorFlow's.
uint64_t Fingerprint(std::string_view text);

// Text that matches -?(0|[1-9][0-9]*)(\.0+)? and lies in [-2^63, 2^64) keeps its bits.
// All other text is fingerprinted. From rule 2 on, it is first given its PlainSpelling.
constexpr int kIdRule = 2;
int64_t TextToId(std::string_view text, int rule = kIdRule);

// NaN for the usual spellings of a missing value; nothing if the text is no finite float.
std::optional<float> TextToNumber(std::string_view text);

// 1 for 1, true and yes; 0 for 0, -1, false and no; otherwise nothing.
std::optional<float> TextToLabel(std::string_view text);

// The start of a user's text, in quotes and without control characters, for an error message.
std::string Quoted(std::string_view text);

}  // namespace zoo
