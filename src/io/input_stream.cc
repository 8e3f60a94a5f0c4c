#include "io/input_stream.h"

#define ZLIB_CONST
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "base/fail.h"
#include "base/limits.h"
#include "base/system_calls.h"

namespace tenon {
namespace {

constexpr size_t kChunkSize = 1 << 16;

}  // namespace

/// The bytes as they are stored: those of a file descriptor, or else of a string.
class InputStream::Source {
 public:
  explicit Source(std::string bytes) : memory_(std::move(bytes)), size_(std::ssize(memory_)) {}
  /// Owns the descriptor.
  explicit Source(int descriptor) : descriptor_(descriptor) {
    struct stat status = {};
    if (::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) size_ = status.st_size;
  }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  /// Zero if it is not known.
  int64_t size() const { return size_; }
  int64_t offset() const { return offset_; }

  std::string read() {
    if (has_ended_) return {};  // A terminal would wait for more.
    std::string chunk = descriptor_ < 0 ? memory_.substr(offset_, kChunkSize) : read_descriptor();
    offset_ += std::ssize(chunk);
    has_ended_ = chunk.empty();
    return chunk;
  }

 private:
  /// EINTR is not retried, so that a signal to stop can end the wait for a pipe.
  std::string read_descriptor() {
    std::string chunk(kChunkSize, '\0');
    const ssize_t count = error_ != 0 ? -1 : ::read(descriptor_, chunk.data(), chunk.size());
    if (count < 0) {
      if (error_ == 0) error_ = errno;
      fail(Code::kDataLoss, "it cannot be read: {}", std::generic_category().message(error_));
    }
    chunk.resize(count);
    return chunk;
  }

  int descriptor_ = -1;
  std::string memory_;
  int64_t size_ = 0;
  int64_t offset_ = 0;
  int error_ = 0;
  bool has_ended_ = false;
};

class InputStream::Inflater {
 public:
  explicit Inflater(std::string first_bytes) {
    constexpr int kGzipFormat = 16;
    if (inflateInit2(&stream_, kGzipFormat + MAX_WBITS) != Z_OK) throw std::bad_alloc();
    feed(std::move(first_bytes));
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::string read(Source& source) {
    std::string chunk(kChunkSize, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream_.avail_out = kChunkSize;
    while (stream_.avail_out == kChunkSize) {
      if (stream_.avail_in == 0) feed(source.read());
      if (status_ == Z_STREAM_END) {
        if (stream_.avail_in == 0) break;
        inflateReset(&stream_);  // Gzip files may be concatenated.
      }
      status_ = inflate(&stream_, Z_NO_FLUSH);
      if (status_ != Z_OK && status_ != Z_STREAM_END) {
        fail(Code::kDataLoss, "the gzip data is damaged: {}",
             stream_.msg != nullptr ? stream_.msg : "it is cut short");
      }
    }
    chunk.resize(kChunkSize - stream_.avail_out);
    return chunk;
  }

 private:
  void feed(std::string bytes) {
    compressed_ = std::move(bytes);
    stream_.next_in = reinterpret_cast<const Bytef*>(compressed_.data());
    stream_.avail_in = compressed_.size();
  }

  z_stream stream_{};
  std::string compressed_;
  int status_ = Z_OK;
};

InputStream::InputStream(std::unique_ptr<Source> source) : source_(std::move(source)) {}
InputStream::InputStream(InputStream&&) noexcept = default;
InputStream::~InputStream() = default;

InputStream InputStream::open(const std::string& path) {
  const int descriptor = ::open(system_path(path), O_RDONLY | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) fail_with_errno("open", path);
  return InputStream(std::make_unique<Source>(descriptor));
}

InputStream InputStream::standard_input() {
  const int descriptor = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) fail_with_errno("open", "standard input");
  return InputStream(std::make_unique<Source>(descriptor));
}

InputStream InputStream::from_memory(std::string bytes) {
  return InputStream(std::make_unique<Source>(std::move(bytes)));
}

void InputStream::decompress_gzip() {
  if (inflater_ || peek(3) != "\x1f\x8b\x08") return;
  inflater_ = std::make_unique<Inflater>(std::exchange(peeked_, {}));
}

std::string InputStream::read_more() {
  return inflater_ ? inflater_->read(*source_) : source_->read();
}

std::string_view InputStream::peek(size_t count) {
  while (peeked_.size() < count) {
    const std::string more = read_more();
    if (more.empty()) break;
    peeked_ += more;
  }
  return std::string_view(peeked_).substr(0, count);
}

std::string InputStream::take_some() {
  return peeked_.empty() ? read_more() : std::exchange(peeked_, {});
}

std::string InputStream::take_all() {
  check_allocation(source_->size(), 1, "a file");
  std::string bytes;
  bytes.reserve(source_->size());
  for (std::string more = take_some(); !more.empty(); more = take_some()) {
    // While a string grows, it has its old memory and twice as much new.
    const size_t size = bytes.size() + more.size();
    if (size > bytes.capacity()) check_allocation(static_cast<int64_t>(size), 3, "a file");
    bytes += more;
  }
  return bytes;
}

double InputStream::progress() const {
  const auto size = static_cast<double>(source_->size());
  return size == 0 ? 0 : std::min(1.0, static_cast<double>(source_->offset()) / size);
}

}  // namespace tenon
