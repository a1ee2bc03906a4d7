// Numbers keys in order of first appearance.
#pragma once

#include <algorithm>
#include <vector>

#include "zoo/ops/core/base.h"

namespace zoo {

class KeyIndex {
 public:
  static constexpr int32_t kAbsent = -1;

  explicit KeyIndex(int64_t expected_keys = 0) {
    while ((int64_t{1} << bits_) < 3 * expected_keys) ++bits_;
    slots_.assign(size_t{1} << bits_, kAbsent);
    keys_.reserve(expected_keys);
  }

  // The key's number. A new key gets the next one.
  int32_t Intern(int64_t key) {
    int32_t& slot = SlotOf(key);
    if (slot != kAbsent) return slot;
    const int32_t number = slot = size();
    keys_.push_back(key);
    // Kept sparse: a collision costs a mispredicted branch.
    if (keys_.size() * 3 > slots_.size()) Grow();
    return number;
  }

  // Intern for ids[i] ^ salt. Whether a key is new is a coin toss, so it costs no branch here.
  void InternAll(Span<const int64_t> ids, int64_t salt, int32_t* numbers) {
    constexpr int64_t kAtOnce = 256;
    for (int64_t start = 0; start < ids.size(); start += kAtOnce) {
      const int64_t count = std::min(kAtOnce, ids.size() - start), *own = &ids[start];
      while ((keys_.size() + count) * 3 > slots_.size()) Grow();
      uint32_t homes[kAtOnce];
      for (int64_t i = 0; i < count; ++i) homes[i] = Home(own[i] ^ salt);
      int32_t *slots = slots_.data(), next = size();
      for (int64_t i = 0; i < count && bits_ > 15; ++i) __builtin_prefetch(slots + homes[i]);
      keys_.resize(next + count);
      int64_t* keys = keys_.data();
      const size_t mask = slots_.size() - 1;
      for (int64_t i = 0; i < count; ++i) {
        const int64_t key = keys[next] = own[i] ^ salt;
        size_t slot = homes[i];
        // kAbsent is the greatest without a sign, so an empty slot leads to the key just written.
        const auto number_at = [&] { return std::min<uint32_t>(slots[slot], next); };
        while (keys[number_at()] != key) slot = (slot + 1) & mask;
        const int32_t number = number_at();
        numbers[start + i] = slots[slot] = number;
        next += number == next;
      }
      keys_.resize(next);
    }
  }

  int32_t Find(int64_t key) { return SlotOf(key); }

  // Then only `keys` and `size` are of use. The next index can take the memory while it is cached.
  void DropSlots() { std::vector<int32_t>().swap(slots_); }

  void Clear() {
    keys_.clear();
    std::fill(slots_.begin(), slots_.end(), kAbsent);
  }

  const std::vector<int64_t>& keys() const { return keys_; }
  int32_t size() const { return keys_.size(); }

 private:
  size_t Home(int64_t key) const { return Mix(key) >> (64 - bits_); }

  int32_t& SlotOf(int64_t key) {
    const size_t mask = slots_.size() - 1;
    size_t slot = Home(key);
    while (slots_[slot] != kAbsent && keys_[slots_[slot]] != key) slot = (slot + 1) & mask;
    return slots_[slot];
  }

  __attribute__((noinline)) void Grow() {
    bits_ += 2;
    slots_.assign(size_t{1} << bits_, kAbsent);
    for (int32_t i = 0; i < size(); ++i) SlotOf(keys_[i]) = i;
  }

  int bits_ = 11;
  std::vector<int32_t> slots_;
  std::vector<int64_t> keys_;
};

}  // namespace zoo
