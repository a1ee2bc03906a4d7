// The items of a list that is written as text. ops/list_text.py has the grammar, and the twin.
#pragma once

#include <string_view>
#include <vector>

#include "zoo/ops/core/cells.h"

namespace zoo {

// Calls visit(item) for the cell's items, empty ones too. An empty cell has none.
template <class Visit>
void ForEachItem(std::string_view cell, char separator, const Visit& visit) {
  if (cell.empty()) return;
  for (size_t end; separator && (end = cell.find(separator)) != cell.npos;) {
    visit(cell.substr(0, end));
    cell.remove_prefix(end + 1);
  }
  visit(cell);
}

// Whether the cell is a list in brackets, such as [1, 7] or ('a', 'b'). If so, `items` has them.
bool SplitBracketed(std::string_view cell, char separator, std::vector<std::string_view>& items);

// With `tidy`, a list may stand in brackets, and the spaces around its items do not count.
template <class Visit>
void ForEachListItem(std::string_view cell, char separator, bool tidy, const Visit& visit) {
  if (!tidy) return ForEachItem(cell, separator, visit);
  std::vector<std::string_view> items;
  const bool is_bracketed = SplitBracketed(cell, separator, items);
  const auto visit_trimmed = [&](std::string_view item) {
    item = Trim(item);
    if (!item.empty() || !(is_bracketed || separator == ' ')) visit(item);
  };
  if (!is_bracketed) return ForEachItem(Trim(cell), separator, visit_trimmed);
  for (std::string_view item : items) ForEachItem(item, separator, visit_trimmed);
}

}  // namespace zoo
