#include "codecs/tfrecord.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/polling.h"
#include "codecs/byte_cursor.h"
#include "codecs/crc32c.h"

namespace tenon {
namespace {

constexpr size_t kRecordLengthBytes = 8;
constexpr size_t kRecordChecksumBytes = 4;
constexpr size_t kRecordHeaderBytes = kRecordLengthBytes + kRecordChecksumBytes;

bool ends_with_checksum(std::string_view bytes) {
  const size_t size = bytes.size() - kRecordChecksumBytes;
  return ByteCursor(bytes.substr(size)).fixed(kRecordChecksumBytes) ==
         mask_crc(crc32c(bytes.substr(0, size)));
}

ByteSource decompressed(ByteSource source, RecordCompression compression) {
  if (compression == RecordCompression::kNone) return source;
  const auto format =
      compression == RecordCompression::kGzip ? Inflater::Format::kGzip : Inflater::Format::kZlib;
  return [inflater = std::make_shared<Inflater>(std::move(source), format)](auto destination) {
    return inflater->read_some(destination);
  };
}

/// Goes by the first two bytes alone.
RecordCompression claimed_compression(std::string_view head) {
  if (head.starts_with("\x1f\x8b")) return RecordCompression::kGzip;
  if (head.size() < 2) return RecordCompression::kNone;
  // The method is deflate, and the two bytes are a multiple of 31.
  const unsigned word = static_cast<uint8_t>(head[0]) << 8U | static_cast<uint8_t>(head[1]);
  return (word & 0x8F00U) == 0x0800 && word % 31 == 0 ? RecordCompression::kZlib
                                                      : RecordCompression::kNone;
}

RecordCompression compression_of(const File& file) {
  std::string head(std::min<int64_t>(file.size(), kRecordProbeBytes), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(head)));
  return find_record_compression(head).value_or(claimed_compression(head));
}

}  // namespace

bool may_be_compressed(std::string_view head) {
  return claimed_compression(head) != RecordCompression::kNone;
}

std::optional<RecordCompression> find_record_compression(std::string_view head) {
  // A plain file comes first, since a record's length may look like the start of compressed data.
  for (const RecordCompression compression :
       {RecordCompression::kNone, claimed_compression(head)}) {
    std::string header(kRecordHeaderBytes, '\0');
    try {
      const size_t count =
          decompressed(memory_source(head), compression)(std::as_writable_bytes(std::span(header)));
      if (count == header.size() && ends_with_checksum(header)) return compression;
    } catch (const Error& error) {
      if (error.code() != Code::kDataLoss) throw;
    }
  }
  return std::nullopt;
}

RecordReader::RecordReader(ByteSource source, RecordCompression compression)
    : source_(decompressed(std::move(source), compression)) {}

RecordReader::RecordReader(const std::shared_ptr<const File>& file)
    : RecordReader(file_source(file), compression_of(*file)) {}

// The bytes grow only as they arrive, so a length that is false takes no memory.
void RecordReader::take(uint64_t size, std::string& bytes) {
  constexpr size_t kBufferBytes = 1 << 16;
  while (size > 0) {
    if (position_ == buffer_.size()) {
      buffer_.resize(kBufferBytes);
      position_ = buffer_.size();  // If the source throws, nothing is left to read.
      buffer_.resize(source_(std::as_writable_bytes(std::span(buffer_))));
      position_ = 0;
      if (buffer_.empty()) return;
      poll_interruption(std::ssize(buffer_));
    }
    const size_t count = std::min<uint64_t>(size, buffer_.size() - position_);
    // While a string grows, it has its old memory and twice as much new.
    if (bytes.size() + count > bytes.capacity()) {
      check_allocation(static_cast<int64_t>(bytes.size() + count), 3, "the record");
    }
    bytes.append(buffer_, position_, count);
    position_ += count;
    size -= count;
  }
}

bool RecordReader::read(std::string& record) try {
  record.clear();
  take(kRecordHeaderBytes, record);
  if (record.empty()) return false;
  const bool has_header = record.size() == kRecordHeaderBytes;
  if (!has_header || !ends_with_checksum(record)) {
    fail(Code::kDataLoss, "{}",
         count_ == 0  ? "it does not start as a TFRecord does"
         : has_header ? "its length is damaged"
                      : "it is cut short");
  }
  const uint64_t size = ByteCursor(record).fixed(kRecordLengthBytes);
  record.clear();
  take(size, record);
  take(kRecordChecksumBytes, record);
  if (record.size() < kRecordChecksumBytes || record.size() - kRecordChecksumBytes != size) {
    fail(Code::kDataLoss, "it is cut short");
  }
  if (!ends_with_checksum(record)) fail(Code::kDataLoss, "its checksum is wrong");
  record.resize(size);
  ++count_;
  return true;
} catch (const Error& error) {
  if (error.code() != Code::kDataLoss && error.code() != Code::kResourceExhausted) throw;
  throw current_error(fmt::format("record {}", count_ + 1));
}

}  // namespace tenon
