#include "zoo/ops/core/corpus.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace zoo {
namespace {

constexpr int64_t kTypeAt = 17, kRecordsAt = 18, kHeaderBytes = 34;

class MappedFile {
 public:
  explicit MappedFile(const std::string& path) : path_(path) {
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) Fail(path, ": ", std::strerror(errno));
    size_ = lseek(file, 0, SEEK_END);
    bytes_ = mmap(nullptr, size_, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    Require(bytes_ != MAP_FAILED, path, ": cannot map the file into memory");
  }
  MappedFile(const MappedFile&) = delete;
  ~MappedFile() { munmap(bytes_, size_); }

  int64_t size() const { return size_; }
  // A file's cached pages may be mapped 2 MiB at a time, however little of them is read.
  void Release() const { madvise(bytes_, size_, MADV_DONTNEED); }

  template <class T>
  T At(int64_t byte) const {
    if (byte < 0 || byte > size_ - int64_t{sizeof(T)}) Fail(path_, ": the file is cut short");
    T value;
    std::memcpy(&value, static_cast<const char*>(bytes_) + byte, sizeof value);
    return value;
  }

 private:
  const std::string path_;
  void* bytes_;
  int64_t size_;
};

template <class Element>
std::vector<int32_t> Read(const MappedFile& index, const MappedFile& data,
                          Span<const int64_t> begins, Span<const int64_t> ends) {
  constexpr int64_t kSize = sizeof(Element), kSmallFile = 64 << 20, kStretchesAtOnce = 16;
  const int64_t records = index.At<int64_t>(kRecordsAt);
  Require(records >= 0 && records <= index.size() / 12, "the corpus's index is cut short");
  const auto start_of = [&](int64_t record) {
    if (record >= records) return INT64_MAX;
    return index.At<int64_t>(kHeaderBytes + 4 * records + 8 * record) / kSize;
  };
  std::vector<int32_t> elements;
  for (int64_t i = 0; i < begins.size(); ++i) {
    Require(begins[i] >= 0 && ends[i] <= data.size() / kSize, "the corpus is cut short");
    int64_t next = 0;  // The first record that starts after the stretch does.
    for (int64_t high = records; next < high;) {
      const int64_t middle = (next + high) / 2;
      start_of(middle) <= begins[i] ? next = middle + 1 : high = middle;
    }
    for (int64_t at = begins[i]; at < ends[i]; ++next) {
      for (const int64_t end = std::min(ends[i], start_of(next)); at < end; ++at) {
        const int64_t element = data.At<Element>(at * kSize);
        Require(element >= 0 && element <= INT32_MAX, "the corpus holds the value ", element);
        elements.push_back(element);
      }
      elements.push_back(kBreak);
    }
    if (data.size() > kSmallFile && i % kStretchesAtOnce == 0) data.Release(), index.Release();
  }
  return elements;
}

}  // namespace

std::vector<int32_t> ReadCorpus(const std::string& index_path, const std::string& data_path,
                                Span<const int64_t> begins, Span<const int64_t> ends) {
  Require(begins.size() == ends.size(), "each stretch needs a begin and an end");
  const MappedFile index(index_path), data(data_path);
  constexpr decltype(&Read<int8_t>) kByType[] = {nullptr,       Read<uint8_t>, Read<int8_t>,
                                                 Read<int16_t>, Read<int32_t>, Read<int64_t>,
                                                 nullptr,       nullptr,       Read<uint16_t>};
  const int type = index.At<uint8_t>(kTypeAt);
  Require(type <= 8 && kByType[type], index_path, ": unknown element type ", type);
  return kByType[type](index, data, begins, ends);
}

}  // namespace zoo
