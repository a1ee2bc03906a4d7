// The cells of the wanted columns, in a record that names its values and may hold real lists.
#pragma once

#include <memory>
#include <utility>

#include "zoo/ops/core/fields.h"

namespace zoo {

class NamedCells {
 public:
  explicit NamedCells(const std::vector<Field>& fields) : fields_(fields), slots_(16, -1) {
    while (slots_.size() < 4 * fields.size()) slots_.resize(2 * slots_.size(), -1);
    for (const Field& field : fields) {
      int32_t& number = SlotOf(field.column);
      if (number < 0) number = names_.size(), names_.push_back(field.column);
      cell_of_.push_back(number);
    }
    cells_.resize(names_.size());
  }

  // Empties the cells, and makes room for that many `spelled` bytes.
  void Begin(size_t room) {
    for (Cell& cell : cells_) cell.Clear();
    if (room > room_) buffer_.reset(new char[room_ = room]);
    spelled = buffer_.get();
  }

  // Null if no field wants it.
  Cell* Find(std::string_view name) {
    const int32_t number = SlotOf(name);
    if (number < 0) return nullptr;
    if (std::exchange(cells_[number].is_given, true)) Fail(Quoted(name), " is given twice");
    return &cells_[number];
  }

  void AddTo(Samples& samples) const { ReadRecord(cells_, cell_of_.data(), fields_, samples); }

  char* spelled = nullptr;  // Where a parser may write the text of the next item.

 private:
  // By open addressing: it runs for every value of every record.
  int32_t& SlotOf(std::string_view name) {
    uint32_t hash = 0;
    for (char letter : name) hash = hash * 31 + letter;
    for (size_t at = Mix(hash);; ++at) {
      int32_t& number = slots_[at & (slots_.size() - 1)];
      if (number < 0 || names_[number] == name) return number;
    }
  }

  const std::vector<Field>& fields_;
  std::vector<Cell> cells_;
  std::vector<int32_t> cell_of_, slots_;
  std::vector<std::string_view> names_;  // Of the cells.
  std::unique_ptr<char[]> buffer_;
  size_t room_ = 0;
};

}  // namespace zoo
