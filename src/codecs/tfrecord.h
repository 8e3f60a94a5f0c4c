// Reading TFRecord files. Each record is its length, a checksum of that, its bytes and their
// checksum. The whole file may be compressed. Damaged bytes throw `Code::kDataLoss`.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "codecs/inflate.h"

namespace tenon {

enum class RecordCompression : uint8_t { kNone, kGzip, kZlib };

/// How much of a file's start `find_record_compression` needs, at most.
inline constexpr size_t kRecordProbeBytes = 1 << 16;

/// Whether the bytes begin as gzip or zlib data does.
bool may_be_compressed(std::string_view head);

/// The compression under which `head` starts with a record, if there is one.
std::optional<RecordCompression> find_record_compression(std::string_view head);

/// Reads from start to end, holding one record at a time.
class RecordReader {
 public:
  RecordReader(ByteSource source, RecordCompression compression);
  /// Tells the compression from the first bytes.
  explicit RecordReader(const std::shared_ptr<const File>& file);

  /// False at the end. Errors name the record, counting from 1.
  bool read(std::string& record);
  /// The records so far.
  int64_t count() const { return count_; }

 private:
  /// Appends the next `size` bytes, or all that are left.
  void take(uint64_t size, std::string& bytes);

  ByteSource source_;
  std::string buffer_;
  size_t position_ = 0;  // In the buffer.
  int64_t count_ = 0;
};

}  // namespace tenon
