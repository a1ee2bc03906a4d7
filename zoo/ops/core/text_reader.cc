#include "zoo/ops/core/text_reader.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "zoo/ops/core/frames.h"
#include "zoo/ops/core/records.h"

namespace zoo {
namespace {

constexpr int64_t kBlockBytes = 128 << 10;
constexpr int64_t kMaxRecordBytes = 64 << 20;

// A file read through zlib, which passes plain files through.
class InputFile {
 public:
  explicit InputFile(const std::string& path)
      : path_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    struct stat status;
    if (!file_ || stat(path.c_str(), &status) != 0) Fail(path, ": ", std::strerror(errno));
    size_ = std::max<int64_t>(status.st_size, 1);
  }

  void Seek(int64_t offset) {
    gzdirect(file_.get());  // Once zlib knows that a file is plain, it seeks instead of reading.
    if (gzseek(file_.get(), offset, SEEK_SET) < 0) Fail(path_, ": cannot seek to byte ", offset);
  }

  // Appends up to `bytes` to `text`, and returns whether there were any.
  bool Append(std::string& text, int64_t bytes) {
    const size_t before = text.size();
    text.resize(before + bytes);
    const int got = gzread(file_.get(), text.data() + before, bytes);
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO) Fail(path_, ": ", std::strerror(errno));
    if (code == Z_BUF_ERROR) Fail(path_, ": the gzip file is cut short; copy or write it again");
    if (code != Z_OK || got < 0) Fail(path_, ": the gzip file is damaged; copy or write it again");
    text.resize(before + got);
    return got > 0;
  }

  double FractionRead() const { return double(gzoffset(file_.get())) / size_; }

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  int64_t size_;
};

}  // namespace

class UnitReader::RangeReader {
 public:
  explicit RangeReader(TextRange range) : range_(std::move(range)), offset_(range_.begin) {
    Require(range_.begin >= 0 && (!bounded() || range_.end > range_.begin), "bad byte range");
  }

  bool done() const { return done_; }
  double progress() const { return progress_; }

  TextBlock Next(int range) {
    if (!file_) Open();
    const size_t length = framed()    ? LengthOfFrames()
                          : bounded() ? LengthToBound()
                                      : LengthOfRecords();
    TextBlock block{range, offset_, std::move(pending_)};
    pending_ = block.text.substr(length);
    block.text.resize(length);
    offset_ += length;
    progress_ = file_->FractionRead();
    if (done_) file_.reset(), pending_.clear();
    return block;
  }

 private:
  bool bounded() const { return range_.end != TextRange::kToTheEnd; }
  bool framed() const { return range_.delimiter == TextRange::kFramed; }

  void Open() {
    file_ = std::make_unique<InputFile>(range_.path);
    if (!bounded() || range_.begin == 0) return file_->Seek(offset_);
    // The line in which the range begins belongs to the range before it.
    file_->Seek(offset_ -= !framed());
    const size_t skipped = framed() ? FindFrame(0, range_.end - offset_) : LineEndFrom(0);
    pending_.erase(0, skipped);
    offset_ += skipped;
  }

  bool ReadMore(int64_t bytes) {
    if (pending_.size() > kMaxRecordBytes) {
      Fail(range_.path, ", line ", LineAt(range_.path, offset_), ": the record is longer than ",
           kMaxRecordBytes >> 20, " MiB; is a quote left open, or is this not a text file?");
    }
    return file_->Append(pending_, bytes);
  }

  // The length of `pending_` through the first line break at or after `from`.
  size_t LineEndFrom(size_t from) {
    for (;;) {
      const size_t newline = pending_.find('\n', from);
      if (newline != pending_.npos) return newline + 1;
      const int64_t missing = std::max<int64_t>(int64_t(from) - int64_t(pending_.size()), 0);
      from = std::max(from, pending_.size());
      if (!ReadMore(std::min(missing, kMaxRecordBytes) + 4096)) return pending_.size();
    }
  }

  size_t LengthToBound() {
    done_ = true;
    return offset_ < range_.end ? LineEndFrom(range_.end - offset_ - 1) : 0;
  }

  size_t LengthOfRecords() {
    // Doubling keeps the search for the end of a very long record linear.
    while (ReadMore(std::max<int64_t>(kBlockBytes, pending_.size()))) {
      if (const size_t whole = WholeRecords(pending_, range_.delimiter)) return whole;
    }
    done_ = true;
    return pending_.size();
  }

  // Whether `pending_` could be filled to that size.
  bool Holds(size_t size) {
    while (pending_.size() < size) {
      if (!file_->Append(pending_, std::max<size_t>(size - pending_.size(), 1 << 14))) return false;
    }
    return true;
  }

  // Where the first header in [from, to) starts; else `to`, or the end of the file.
  size_t FindFrame(size_t from, size_t to) {
    for (; from < to; ++from) {
      if (!Holds(from + kFrameHeader)) return std::min(pending_.size(), to);
      if (FrameSize(std::string_view(pending_).substr(from))) break;
    }
    return from;
  }

  size_t LengthOfFrames() {
    const size_t wanted = bounded() ? range_.end - offset_ : kBlockBytes;
    size_t length = 0;
    // The header after the last frame is checked too, as the next range would pass over a bad one.
    for (Holds(wanted); wanted && Holds(length + 1);) {
      if (!Holds(length + kFrameHeader)) RefuseFrame(length, "the file is cut short");
      const uint64_t size = FrameSize(std::string_view(pending_).substr(length));
      if (!size) RefuseFrame(length, "its header is damaged; copy the file again");
      if (length >= wanted) break;
      if (size > kMaxRecordBytes) RefuseFrame(length, "it is longer than 64 MiB");
      if (!Holds(length + size)) RefuseFrame(length, "the file is cut short");
      length += size;
    }
    // The next range starts at the first header that it finds, which must be a real one.
    if (bounded() && length > wanted && FindFrame(wanted, length) < length) {
      Fail(range_.path, ": a record holds TFRecords; gzip the file, which has it read in order");
    }
    done_ = bounded() || length < wanted;
    return length;
  }

  [[noreturn]] void RefuseFrame(size_t at, const char* cause) const {
    Fail(range_.path, ", record ", FrameAt(range_.path, offset_ + at), ": ", cause);
  }

  TextRange range_;
  std::unique_ptr<InputFile> file_;
  int64_t offset_;  // Of `pending_`.
  std::string pending_;
  double progress_ = 0;
  bool done_ = false;
};

UnitReader::UnitReader(std::vector<TextRange> ranges) {
  for (TextRange& range : ranges) readers_.push_back(std::make_unique<RangeReader>(range));
}

UnitReader::~UnitReader() = default;

std::vector<TextBlock> UnitReader::NextWindow(int64_t bytes) {
  std::vector<TextBlock> window;
  while (bytes > 0) {
    int last = -1;  // The range that lags the most.
    for (size_t i = 0; i < readers_.size(); ++i) {
      if (readers_[i]->done()) continue;
      if (last < 0 || readers_[i]->progress() < readers_[last]->progress()) last = i;
    }
    if (last < 0) break;
    TextBlock block = readers_[last]->Next(last);
    bytes -= block.text.size();
    if (!block.text.empty()) window.push_back(std::move(block));
  }
  return window;
}

int64_t LineAt(const std::string& path, int64_t offset) {
  InputFile file(path);
  int64_t line = 1;
  for (std::string text; offset > 0 && file.Append(text, std::min(offset, kBlockBytes));) {
    line += std::count(text.begin(), text.end(), '\n');
    offset -= text.size();
    text.clear();
  }
  return line;
}

int64_t FrameAt(const std::string& path, int64_t offset) {
  InputFile file(path);
  int64_t number = 1;
  for (std::string frame; offset > 0 && file.Append(frame, kFrameHeader); ++number) {
    const int64_t size = FrameSize(frame);
    if (!size || size > kMaxRecordBytes) break;  // An earlier one is damaged too.
    file.Append(frame, size - kFrameHeader);
    offset -= size, frame.clear();
  }
  return number;
}

}  // namespace zoo
