// The cells of the wanted columns, in a record that names its values and may hold real lists.
#pragma once

#include <memory>
#include <unordered_map>

#include "zoo/ops/core/fields.h"

namespace zoo {

class NamedCells {
 public:
  explicit NamedCells(const std::vector<Field>& fields) : fields_(fields) {
    for (const Field& field : fields) {
      cell_of_.push_back(numbers_.try_emplace(field.column, numbers_.size()).first->second);
    }
    cells_.resize(numbers_.size());
  }

  // Empties the cells, and makes room for that many `spelled` bytes.
  void Begin(size_t room) {
    for (Cell& cell : cells_) cell.Clear();
    if (room > room_) buffer_.reset(new char[room_ = room]);
    spelled = buffer_.get(), names_ = 0;
  }

  // Null if no field wants it.
  Cell* Find(std::string_view name) {
    // Most records have their names in the order of the one before, which spares the hashing.
    if (names_ == last_names_.size()) last_names_.push_back({"", NumberOf("")});
    auto& [last_name, number] = last_names_[names_++];
    if (name != last_name) last_name = name, number = NumberOf(name);
    if (number < 0) return nullptr;
    if (std::exchange(cells_[number].is_given, true)) Fail(Quoted(name), " is given twice");
    return &cells_[number];
  }

  void AddTo(Samples& samples) const { ReadRecord(cells_, cell_of_.data(), fields_, samples); }

  char* spelled = nullptr;  // Where a parser may write the text of the next item.

 private:
  int32_t NumberOf(std::string_view name) const {
    const auto found = numbers_.find(name);
    return found == numbers_.end() ? -1 : found->second;
  }

  const std::vector<Field>& fields_;
  std::vector<Cell> cells_;
  std::vector<int32_t> cell_of_;
  std::unordered_map<std::string_view, int32_t> numbers_;
  std::vector<std::pair<std::string, int32_t>> last_names_;
  std::unique_ptr<char[]> buffer_;
  size_t room_ = 0, names_ = 0;
};

}  // namespace zoo
