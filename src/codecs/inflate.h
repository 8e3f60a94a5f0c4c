// Decompressing the formats of zlib, a piece at a time.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/file_system.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace tenon {

/// Writes some of a stream's next bytes and gives their count, which is zero only at the end.
using ByteSource = std::function<size_t(std::span<std::byte> destination)>;

ByteSource file_source(std::shared_ptr<const File> file);
/// The bytes must outlive the source.
ByteSource memory_source(std::string_view bytes);

class Inflater {
 public:
  enum class Format : uint8_t { kDeflate, kGzip, kZlib };

  Inflater(ByteSource source, Format format);
  ~Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  /// Fills `destination`, unless the data ends first, and gives the count of bytes. Throws
  /// `Code::kDataLoss` if the data is damaged or cut short.
  size_t read_some(std::span<std::byte> destination);

 private:
  bool refill();

  ByteSource source_;
  Format format_;
  std::unique_ptr<z_stream_s> stream_;
  std::vector<std::byte> buffer_;
  bool has_ended_ = false;
};

}  // namespace tenon
