#include "zoo/ops/core/frames.h"

#include <array>

#include "zoo/ops/core/base.h"

#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

namespace zoo {
namespace {

template <class T>
T Load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

constexpr std::array<uint32_t, 256> kCrcOfByte = [] {
  std::array<uint32_t, 256> table = {};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    table[byte] = crc;
  }
  return table;
}();

#if defined(__x86_64__)
// Takes the whole words off `bytes`. TensorFlow's wheels are built without this instruction.
__attribute__((target("sse4.2"))) uint32_t AddWords(uint32_t crc, std::string_view& bytes) {
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    crc = _mm_crc32_u64(crc, Load<uint64_t>(bytes.data()));
  }
  return crc;
}
#endif

}  // namespace

uint32_t MaskedCrc(std::string_view bytes) {
  uint32_t crc = ~0u;
#if defined(__x86_64__)
  if (UseAvx2()) crc = AddWords(crc, bytes);
#endif
  for (uint8_t byte : bytes) crc = crc >> 8 ^ kCrcOfByte[(crc ^ byte) & 0xff];
  return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

uint64_t FrameSize(std::string_view bytes) {
  if (bytes.size() < kFrameHeader) return 0;
  const uint64_t length = Load<uint64_t>(bytes.data());
  if (length >> 32 || MaskedCrc(bytes.substr(0, 8)) != Load<uint32_t>(bytes.data() + 8)) return 0;
  return kFrameHeader + length + kFrameFooter;
}

std::string_view FirstFrame(std::string_view bytes) {
  const uint64_t size = FrameSize(bytes);
  Require(size && size <= bytes.size(), "the record is damaged or cut short");
  return bytes.substr(0, size);
}

std::string_view RecordIn(std::string_view frame) {
  const auto record = frame.substr(kFrameHeader, frame.size() - kFrameHeader - kFrameFooter);
  Require(MaskedCrc(record) == Load<uint32_t>(record.data() + record.size()),
          "the record is damaged: its checksum is wrong");
  return record;
}

}  // namespace zoo
