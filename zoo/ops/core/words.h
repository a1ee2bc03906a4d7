// A cursor over a line of words that are parted by spaces or tabs.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace zoo {

inline bool IsSpace(char c) { return c == ' ' || c == '\t' || c == '\r'; }

class Words {
 public:
  // The bytes up to `readable` may be looked at, though they are past the line's end.
  Words(std::string_view line, const char* readable)
      : at_(line.data()), end_(at_ + line.size()), readable_(readable) {}

  // Skips spaces, and returns whether a word follows.
  bool More() {
    while (at_ < end_ && IsSpace(*at_)) ++at_;
    return at_ < end_;
  }

  std::string_view Peek() const {
    const char* stop = at_;
    while (stop < end_ && !IsSpace(*stop)) ++stop;
    return {at_, size_t(stop - at_)};
  }

  std::string_view Take() {
    const std::string_view word = Peek();
    at_ += word.size();
    return word;
  }

  // The quick way through the commonest words: up to 15 digits, with no leading 0, and then ":1"
  // or, if `may_be_bare`, nothing. For any other word it returns false, and stays where it is.
  bool TakeIndexOfOne(bool may_be_bare, int64_t& index) {
    if (readable_ - at_ < 24 || *at_ == '0') return false;
    const uint64_t high = Load(at_) ^ kZeros, low = Load(at_ + 8) ^ kZeros;
    const uint64_t high_stops = NonDigits(high), low_stops = NonDigits(low);
    if (!(high_stops | low_stops)) return false;
    const int digits =
        (high_stops ? __builtin_ctzll(high_stops) : 64 + __builtin_ctzll(low_stops)) / 8;
    const char* stop = at_ + digits;
    const bool has_value = stop[0] == ':' && stop[1] == '1';
    stop += 2 * has_value;
    if (digits == 0 || !(has_value || may_be_bare) || stop > end_ || (stop < end_ && *stop != ' '))
      return false;
    // With the digits moved to the top of 16 bytes, the bytes below them are leading zeros.
    const auto both = ((static_cast<unsigned __int128>(low) << 64) | high) << 8 * (16 - digits);
    index = EightDigits(both) * 100000000 + EightDigits(both >> 64);
    at_ = stop + (stop < end_);
    return true;
  }

 private:
  static constexpr uint64_t kOnes = 0x0101010101010101, kZeros = '0' * kOnes;

  static uint64_t Load(const char* bytes) {
    uint64_t word;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  // The top bit of each byte above 9; exact up to the first such byte.
  static uint64_t NonDigits(uint64_t bytes) {
    return ((bytes + (0x80 - 10) * kOnes) | bytes) & 0x80 * kOnes;
  }

  // The first digit is in the lowest byte. Neighbours join into pairs, fours, and then all eight.
  static uint64_t EightDigits(uint64_t bytes) {
    bytes = (bytes * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
    bytes = (bytes * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
    return bytes * (uint64_t{10000} << 32 | 1) >> 32;
  }

  const char *at_, *end_, *readable_;
};

}  // namespace zoo
