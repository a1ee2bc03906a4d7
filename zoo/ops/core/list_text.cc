#include "zoo/ops/core/list_text.h"

#include <algorithm>

namespace zoo {
namespace {

using Text = std::string_view;

// Each gives the length of what it names at the start of `text`, or 0.

size_t Run(Text text, Text bytes) { return std::min(text.find_first_not_of(bytes), text.size()); }

size_t QuotedText(Text text) {
  if (text[0] != '\'' && text[0] != '"') return 0;
  for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == text[0]) return at + 1;
  }
  return 0;
}

size_t BareText(Text text) { return std::min(text.find_first_of("[](){}'\","), text.size()); }

size_t Literal(Text text) {
  for (Text word : {"nan", "None", "null", "True", "true", "False", "false"}) {
    if (text.substr(0, word.size()) == word) return word.size();
  }
  return Run(text.substr(0, 1), "+-.0123456789") ? Run(text, "+-.0123456789eE") : 0;
}

// What else stands between literals: a bar, or the np.int64( and ) that NumPy 2 prints.
size_t Filler(Text text) {
  if (text.substr(0, 3) != "np.") return text[0] == ')' || text[0] == '|';
  const size_t end = 3 + Run(text.substr(3), "abcdefghijklmnopqrstuvwxyz0123456789_");
  return text.substr(end, 1) == "(" ? end + 1 : 0;
}

}  // namespace

bool SplitBracketed(Text cell, char separator, std::vector<Text>& items) {
  const size_t kind = cell.size() < 2 ? Text::npos : Text("[({").find(cell.front());
  if (kind == Text::npos || cell.back() != "])}"[kind]) return false;
  const bool takes_bare_text = Text(",; ").find(separator) != Text::npos;
  for (Text rest = cell.substr(1, cell.size() - 2); !rest.empty();) {
    size_t size = Run(rest, ", \t\r\n");
    if (!size && !takes_bare_text) size = Filler(rest);
    if (!size && (size = QuotedText(rest))) items.push_back(rest.substr(1, size - 2));
    if (!size && (size = takes_bare_text ? BareText(rest) : Literal(rest))) {
      items.push_back(rest.substr(0, size));
    }
    if (!size) return false;
    rest.remove_prefix(size);
  }
  return true;
}

}  // namespace zoo
