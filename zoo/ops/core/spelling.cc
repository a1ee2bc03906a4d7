#include "zoo/ops/core/spelling.h"

#include <algorithm>

namespace zoo {
namespace {

using Text = std::string_view;

// Each Take removes what it names from the front of `text`, and returns it; or returns nothing.
Text Take(Text& text, size_t size) {
  const Text taken = text.substr(0, size);
  text.remove_prefix(size);
  return taken;
}

Text TakeDigits(Text& text) {
  size_t size = 0;
  while (size < text.size() && text[size] >= '0' && text[size] <= '9') ++size;
  return Take(text, size);
}

// In `shape`, # stands for a digit.
Text TakeShape(Text& text, Text shape) {
  const auto fits = [](char want, char c) {
    return want == '#' ? c >= '0' && c <= '9' : c == want;
  };
  const bool found =
      text.size() >= shape.size() && std::equal(shape.begin(), shape.end(), text.begin(), fits);
  return Take(text, found ? shape.size() : 0);
}

bool Skip(Text& text, Text shape) { return !TakeShape(text, shape).empty(); }

// ".250" -> ".25", and ".00" -> "".
std::string Fraction(Text digits) {
  digits = digits.substr(0, digits.find_last_not_of('0') + 1);
  return digits.empty() ? "" : "." + std::string(digits);
}

std::optional<std::string> PlainDecimal(Text text) {
  const Text sign = TakeShape(text, "-"), whole = TakeDigits(text);
  const bool has_point = Skip(text, ".");
  const Text fraction = TakeDigits(text);
  if (whole.empty() || (whole.size() > 1 && whole[0] == '0') || has_point == fraction.empty()) {
    return std::nullopt;
  }
  if (text.empty()) return std::string(sign) + std::string(whole) + Fraction(fraction);

  if (whole.size() > 1 || !(Skip(text, "e") || Skip(text, "E"))) return std::nullopt;
  const bool is_small = Skip(text, "-");
  // Without a point or a sign, as in 1e3, it is more likely hexadecimal.
  if (!(is_small || Skip(text, "+") || has_point)) return std::nullopt;
  const Text exponent = TakeDigits(text);
  if (!text.empty() || exponent.empty() || exponent.size() > 2) return std::nullopt;
  const size_t shift = std::stoi(std::string(exponent));
  std::string digits = std::string(whole) + std::string(fraction);
  digits.insert(is_small ? 0 : digits.size(), shift, '0');
  const size_t point = is_small ? 1 : 1 + shift;
  const size_t first = std::min(digits.find_first_not_of('0'), point - 1);
  return std::string(sign) + digits.substr(first, point - first) +
         Fraction(Text(digits).substr(point));
}

// Of a time zone: empty for UTC, or else as in +0530.
std::optional<std::string> PlainOffset(Text text) {
  if (text.empty() || text == "Z" || text == " UTC") return "";
  std::string offset(TakeShape(text, text[0] == '-' ? "-##" : "+##"));
  const bool has_colon = Skip(text, ":");
  const Text minutes = TakeShape(text, "##");
  if (offset.empty() || !text.empty() || (has_colon && minutes.empty())) return std::nullopt;
  offset += minutes.empty() ? "00" : minutes;
  return offset.substr(1) == "0000" ? "" : offset;
}

// A time of day, which may follow a date or a number of days.
std::optional<std::string> PlainTime(Text text) {
  Text day = TakeShape(text, "####-##-##");
  if (!day.empty() && !Skip(text, "T") && !Skip(text, " ")) return std::nullopt;
  if (Text rest = text; day.empty() && !TakeDigits(rest).empty() && Skip(rest, " days ")) {
    day = Take(text, text.size() - rest.size() - 1);
    text = rest;
  }
  const Text minute = TakeShape(text, "##:##");
  if (minute.empty()) return std::nullopt;
  std::string seconds(TakeShape(text, ":##"));
  if (!seconds.empty() && Skip(text, ".")) {
    const Text digits = TakeDigits(text);
    if (digits.empty()) return std::nullopt;
    seconds += Fraction(digits);
  }
  const std::optional<std::string> offset = PlainOffset(text);
  if (!offset) return std::nullopt;
  const std::string clock = std::string(minute) + (seconds == ":00" ? "" : seconds) + *offset;
  if (day.empty()) return clock;
  return std::string(day) + (clock == "00:00" ? "" : " " + clock);
}

}  // namespace

std::optional<std::string> PlainSpelling(Text text) {
  if (text == "true" || text == "True" || text == "TRUE") return "1";
  if (text == "false" || text == "False" || text == "FALSE") return "0";
  // Most ids are names or hashes, which have none of these marks.
  bool has_mark = false;
  for (char c : text) has_mark |= c < '0' || c == ':';
  if (!has_mark) return std::nullopt;
  const std::optional<std::string> decimal = PlainDecimal(text);
  return decimal ? decimal : PlainTime(text);
}

}  // namespace zoo
