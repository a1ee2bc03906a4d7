#include "zoo/ops/core/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <initializer_list>
#include <limits>

#include "zoo/ops/core/spelling.h"

namespace zoo {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> lower_case_words) {
  const auto same = [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a + 32 : a) == b; };
  return std::any_of(lower_case_words.begin(), lower_case_words.end(), [&](auto word) {
    return std::equal(text.begin(), text.end(), word.begin(), word.end(), same);
  });
}

std::optional<int64_t> AsInteger(std::string_view text) {
  const bool negative = !text.empty() && text[0] == '-';
  text.remove_prefix(negative);
  uint64_t value = 0;
  size_t digits = 0;
  for (; digits < text.size() && IsDigit(text[digits]); ++digits) {
    if (__builtin_mul_overflow(value, 10, &value) ||
        __builtin_add_overflow(value, text[digits] - '0', &value)) {
      return std::nullopt;
    }
  }
  if (digits == 0 || (digits > 1 && text[0] == '0')) return std::nullopt;
  if (digits < text.size() && (text[digits] != '.' || digits + 1 == text.size() ||
                               text.find_first_not_of('0', digits + 1) != text.npos)) {
    return std::nullopt;
  }
  if (negative && value > uint64_t{1} << 63) return std::nullopt;
  return negative ? 0 - value : value;
}

}  // namespace

std::string_view Trim(std::string_view text) {
  while (!text.empty() && text.front() == ' ') text.remove_prefix(1);
  while (!text.empty() && text.back() == ' ') text.remove_suffix(1);
  return text;
}

int64_t TextToId(std::string_view text, int rule) {
  if (const std::optional<int64_t> integer = AsInteger(text)) return *integer;
  const std::optional<std::string> plain = rule > 1 ? PlainSpelling(text) : std::nullopt;
  return plain ? TextToId(*plain, 1) : Fingerprint(text);
}

std::optional<float> TextToNumber(std::string_view text) {
  constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
  text = Trim(text);
  if (text.empty()) return kMissing;
  if (text.size() < 10) {  // Most numbers in click logs are small counts.
    int32_t count = 0;
    size_t digits = 0;
    while (digits < text.size() && IsDigit(text[digits])) count = count * 10 + text[digits++] - '0';
    if (digits == text.size()) return count;
  }
  const char* end = text.data() + text.size();
  const bool plus = text.size() > 1 && text[0] == '+' && text[1] != '-';
  double value = 0;
  const std::from_chars_result parsed = std::from_chars(text.data() + plus, end, value);
  if (parsed.ec == std::errc() && parsed.ptr == end) {
    if (std::abs(value) > std::numeric_limits<float>::max()) return std::nullopt;
    return value;
  }
  if (IsOneOf(text, {"na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?"})) return kMissing;
  return std::nullopt;
}

std::optional<float> TextToLabel(std::string_view text) {
  if (const std::optional<float> number = TextToNumber(text)) {
    if (*number == 1) return 1;
    if (*number == 0 || *number == -1) return 0;
  }
  if (IsOneOf(Trim(text), {"true", "yes"})) return 1;
  if (IsOneOf(Trim(text), {"false", "no"})) return 0;
  return std::nullopt;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kShown = 40;
  std::string quoted = "'";
  for (unsigned char c : text.substr(0, kShown)) {
    char escaped[5];
    std::snprintf(escaped, sizeof escaped, c >= ' ' && c <= '~' ? "%c" : "\\x%02x", c);
    quoted += escaped;
  }
  return quoted + (text.size() > kShown ? "...'" : "'");
}

}  // namespace zoo
