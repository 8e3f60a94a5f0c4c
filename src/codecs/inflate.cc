#include "codecs/inflate.h"

#include <zlib.h>

#include <algorithm>

#include "base/fail.h"
#include "base/polling.h"

namespace tenon {

ByteSource file_source(std::shared_ptr<const File> file) {
  return [file = std::move(file), position = int64_t{0}](std::span<std::byte> destination) mutable {
    const int64_t count = std::min(std::ssize(destination), file->size() - position);
    file->read_at(position, destination.first(count));
    position += count;
    return static_cast<size_t>(count);
  };
}

ByteSource memory_source(std::string_view bytes) {
  return [bytes](std::span<std::byte> destination) mutable {
    const size_t count =
        bytes.copy(reinterpret_cast<char*>(destination.data()), destination.size());
    bytes.remove_prefix(count);
    return count;
  };
}

Inflater::Inflater(ByteSource source, Format format)
    : source_(std::move(source)),
      format_(format),
      stream_(std::make_unique<z_stream>()),
      buffer_(1 << 15) {
  const int window_bits = format == Format::kGzip   ? MAX_WBITS + 16
                          : format == Format::kZlib ? MAX_WBITS
                                                    : -MAX_WBITS;
  if (inflateInit2(stream_.get(), window_bits) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

bool Inflater::refill() {
  if (stream_->avail_in > 0) return true;
  stream_->avail_in = source_(buffer_);
  stream_->next_in = reinterpret_cast<Bytef*>(buffer_.data());
  return stream_->avail_in > 0;
}

size_t Inflater::read_some(std::span<std::byte> destination) {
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
      // Parallel compressors, and `cat`, write one stream after another.
      has_ended_ = format_ == Format::kDeflate || !refill() ||
                   (format_ == Format::kGzip && *stream_->next_in != kGzipStart);
      inflateReset(stream_.get());
    } else if (status != Z_OK) {
      fail(Code::kDataLoss, "the compressed data is {}",
           status == Z_BUF_ERROR ? "truncated" : "damaged");
    }
  }
  return done;
}

}  // namespace tenon
