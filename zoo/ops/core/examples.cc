#include "zoo/ops/core/examples.h"

#include <charconv>
#include <cmath>

#include "zoo/ops/core/frames.h"
#include "zoo/ops/core/named_cells.h"

namespace zoo {
namespace {

using Bytes = std::string_view;

constexpr char kNoExample[] = "the record is not a tf.Example";
constexpr size_t kLongestNumber = 24;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
enum ListKind { kBytesList = 1, kFloatList = 2, kInt64List = 3 };

inline Bytes Take(Bytes& bytes, uint64_t size) {
  Require(size <= bytes.size(), kNoExample);
  const Bytes taken(bytes.data(), size);
  bytes.remove_prefix(size);
  return taken;
}

inline uint64_t TakeVarint(Bytes& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint8_t byte = Take(bytes, 1)[0];
    value |= uint64_t(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  Fail(kNoExample);
}

// Calls visit(number, type, bytes) for the fields of a protobuf message.
template <class Visit>
inline void ForEachField(Bytes message, const Visit& visit) {
  while (!message.empty()) {
    const uint64_t tag = TakeVarint(message), type = tag & 7;
    Bytes value = message;
    if (type == kDelimited) {
      value = Take(message, TakeVarint(message));
    } else if (type == kVarint) {
      TakeVarint(message);
      value.remove_suffix(message.size());
    } else {
      Require(type == kFixed32 || type == kFixed64, kNoExample);
      value = Take(message, type == kFixed32 ? 4 : 8);
    }
    visit(tag >> 3, type, value);
  }
}

// The same, for a message whose fields are all messages or bytes, and are numbered up to `last`.
template <class Visit>
inline void ForEachPart(Bytes message, uint64_t last, const Visit& visit) {
  ForEachField(message, [&](uint64_t number, uint64_t type, Bytes value) {
    Require(number >= 1 && number <= last && type == kDelimited, kNoExample);
    visit(number, value);
  });
}

// As text, so that a number means what it would in any other format.
template <class Number>
inline void AddNumber(Number number, Cell& cell, char*& spelled) {
  const char* begin = spelled;
  spelled = std::to_chars(spelled, spelled + kLongestNumber, number).ptr;
  cell.Add({begin, size_t(spelled - begin)});
}

inline void AddFloat(Bytes bytes, Cell& cell, char*& spelled) {
  float number;
  std::memcpy(&number, bytes.data(), sizeof number);
  if (std::isnan(number)) return cell.Add({});
  const bool is_exact = std::abs(number) < 1 << 24;
  cell.is_rounded |= !is_exact;
  if (is_exact && number == int32_t(number)) return AddNumber(int32_t(number), cell, spelled);
  AddNumber(number, cell, spelled);
}

inline void ReadFeature(Bytes feature, Cell& cell, char*& spelled) {
  cell.is_list = true;
  ForEachPart(feature, kInt64List, [&](uint64_t kind, Bytes list) {
    const uint64_t unpacked = kind == kFloatList ? kFixed32 : kVarint;
    ForEachField(list, [&](uint64_t number, uint64_t type, Bytes values) {
      Require(number == 1 && (type == kDelimited || (kind != kBytesList && type == unpacked)),
              kNoExample);
      if (kind == kBytesList) return cell.Add(values);
      while (!values.empty()) {
        if (kind == kFloatList) {
          AddFloat(Take(values, sizeof(float)), cell, spelled);
        } else {
          AddNumber(int64_t(TakeVarint(values)), cell, spelled);
        }
      }
    });
  });
}

void ReadExample(Bytes example, NamedCells& cells) {
  cells.Begin(4 * example.size() + kLongestNumber);  // No byte makes more than 4 of text.
  ForEachPart(example, 2, [&](uint64_t part, Bytes features) {
    Require(part == 1 || features.empty(),
            "the record is a SequenceExample, whose feature lists are not read; write each as a "
            "feature of a tf.Example");
    ForEachPart(features, 1, [&](uint64_t, Bytes entry) {
      Bytes name, feature;
      ForEachPart(entry, 2,
                  [&](uint64_t number, Bytes one) { (number == 1 ? name : feature) = one; });
      if (Cell* cell = cells.Find(name)) ReadFeature(feature, *cell, cells.spelled);
    });
  });
}

}  // namespace

Samples ParseExamples(Bytes block, const std::vector<Field>& fields) {
  Samples samples = EmptySamples(fields, block.size() / (FrameSize(block) + fields.size() + 1));
  NamedCells cells(fields);
  for (size_t start = 0; start < block.size();) {
    const Bytes frame = FirstFrame(block.substr(start));
    try {
      ReadExample(RecordIn(frame), cells);
      cells.AddTo(samples);
    } catch (const Error& error) {
      throw RecordError(error.what(), start);
    }
    start += frame.size();
  }
  return samples;
}

}  // namespace zoo
