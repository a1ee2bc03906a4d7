// TFRecord's framing: a length, its checksum, that many bytes, and their checksum.
#pragma once

#include <cstdint>
#include <string_view>

namespace zoo {

constexpr size_t kFrameHeader = 12, kFrameFooter = 4;

// CRC-32C, rotated and offset as TFRecord stores it.
uint32_t MaskedCrc(std::string_view bytes);

// The size of the whole frame that `bytes` starts with, or 0 if they start with no header.
uint64_t FrameSize(std::string_view bytes);

// The frame that `bytes` starts with. It must be whole.
std::string_view FirstFrame(std::string_view bytes);

// A whole frame's record. Its checksum must be right.
std::string_view RecordIn(std::string_view frame);

}  // namespace zoo
