#include "zoo/ops/core/scratch_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace zoo {
namespace {

// Calls pread or pwrite until all the words are through.
template <class Transfer, class Byte>
bool TransferAll(Transfer transfer, int descriptor, Byte* bytes, int64_t start, int64_t count) {
  for (int64_t done = 0; done < 4 * count;) {
    const ssize_t more = transfer(descriptor, bytes + done, 4 * count - done, 4 * start + done);
    if (more == 0 || (more < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(more, 0);
  }
  return true;
}

}  // namespace

ScratchFile::ScratchFile(const std::string& folder) : folder_(folder) {
  std::string path = folder + "/.zoo-cache-XXXXXX";
  if ((descriptor_ = mkostemp(path.data(), O_CLOEXEC)) < 0) Failed();
  unlink(path.c_str());
}

ScratchFile::~ScratchFile() {
  if (mapped_) munmap(mapped_, mapped_bytes_);
  close(descriptor_);
}

void ScratchFile::Write(int64_t start, const std::vector<int32_t>& words) {
  const char* bytes = reinterpret_cast<const char*>(words.data());
  if (!TransferAll(pwrite, descriptor_, bytes, start, words.size())) Failed();
}

std::vector<int32_t> ScratchFile::Read(int64_t start, int64_t count) const {
  std::vector<int32_t> words(count);
  if (!TransferAll(pread, descriptor_, reinterpret_cast<char*>(words.data()), start, count))
    Failed();
  return words;
}

const int32_t* ScratchFile::Map(int64_t count) {
  if (count == 0) return nullptr;
  if (ftruncate(descriptor_, 4 * count) != 0) Failed();
  void* mapped = mmap(nullptr, 4 * count, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (mapped == MAP_FAILED) Failed();
  mapped_ = mapped, mapped_bytes_ = 4 * count;
  return static_cast<const int32_t*>(mapped);
}

void ScratchFile::Failed() const {
  Fail(folder_, ": cannot keep the cache of samples there (", std::strerror(errno),
       "); set TMPDIR to a folder with more room");
}

}  // namespace zoo
