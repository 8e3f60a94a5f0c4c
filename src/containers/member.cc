#include "containers/member.h"

#include <zlib.h>

#include <cstring>

#include "base/fail.h"
#include "base/polling.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

void check_range(int64_t offset, int64_t count, int64_t size) {
  if (offset < 0 || count < 0 || offset > size || count > size - offset) {
    fail(Code::kDataLoss, "the data ends early, so the file is truncated or damaged");
  }
}

class FilePart final : public File {
 public:
  FilePart(std::shared_ptr<const File> whole, int64_t offset, int64_t size)
      : whole_(std::move(whole)), offset_(offset), size_(size) {
    check_range(offset, size, whole_->size());
  }

  int64_t size() const override { return size_; }
  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    check_range(offset, std::ssize(destination), size_);
    whole_->read_at(offset_ + offset, destination);
  }
  std::shared_ptr<const std::byte> map(int64_t offset, int64_t size) const override {
    check_range(offset, size, size_);
    return whole_->map(offset_ + offset, size);
  }

 private:
  std::shared_ptr<const File> whole_;
  int64_t offset_;
  int64_t size_;
};

class InflatedFile final : public File {
 public:
  explicit InflatedFile(Tensor bytes) : bytes_(std::move(bytes)) {}

  int64_t size() const override { return bytes_.size(); }
  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    check_range(offset, std::ssize(destination), size());
    std::ranges::copy(bytes_.bytes().subspan(offset, destination.size()), destination.begin());
  }

 private:
  Tensor bytes_;
};

}  // namespace

std::unique_ptr<File> part_of_file(std::shared_ptr<const File> whole, int64_t offset,
                                   int64_t size) {
  return std::make_unique<FilePart>(std::move(whole), offset, size);
}

InflatingReader::InflatingReader(std::shared_ptr<const File> source, Format format)
    : source_(std::move(source)),
      format_(format),
      stream_(std::make_unique<z_stream>()),
      buffer_(std::min<int64_t>(source_->size(), 1 << 16)) {
  const int window_bits = format == Format::kGzip ? MAX_WBITS + 16 : -MAX_WBITS;
  if (inflateInit2(stream_.get(), window_bits) != Z_OK) throw std::bad_alloc();
}

InflatingReader::~InflatingReader() { inflateEnd(stream_.get()); }

bool InflatingReader::refill() {
  if (stream_->avail_in > 0) return true;
  const int64_t count = std::min(std::ssize(buffer_), source_->size() - position_);
  source_->read_at(position_, std::span(buffer_).first(count));
  position_ += count;
  stream_->next_in = reinterpret_cast<Bytef*>(buffer_.data());
  stream_->avail_in = count;
  return count > 0;
}

size_t InflatingReader::read_some(std::span<std::byte> destination) {
  constexpr size_t kLongestStep = 1 << 20;
  constexpr Bytef kGzipStart = 0x1F;
  size_t done = 0;
  while (done < destination.size() && !has_ended_) {
    refill();
    const size_t step = std::min(destination.size() - done, kLongestStep);
    stream_->next_out = reinterpret_cast<Bytef*>(destination.data() + done);
    stream_->avail_out = step;
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    done += step - stream_->avail_out;
    poll_interruption(static_cast<int64_t>(step));
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_STREAM_END) {
      // Parallel compressors write one gzip stream after another.
      has_ended_ = format_ != Format::kGzip || !refill() || *stream_->next_in != kGzipStart;
      inflateReset(stream_.get());
    } else if (status != Z_OK) {
      fail(Code::kDataLoss, "the compressed data is {}",
           status == Z_BUF_ERROR ? "truncated" : "damaged");
    }
  }
  return done;
}

std::shared_ptr<const File> InflatingReader::read_file(int64_t size) {
  constexpr int64_t kBestRatio = 1032;  // Of the deflate format.
  if (size < 0 || size / kBestRatio > source_->size()) {
    fail(Code::kDataLoss, "it is damaged: it claims {} bytes, which its data cannot hold", size);
  }
  Tensor bytes = uninitialized(DType::kUInt8, {size});
  check_range(0, size, static_cast<int64_t>(read_some(bytes.bytes())));
  return std::make_shared<InflatedFile>(std::move(bytes));
}

}  // namespace tenon
