// What the readers of archives share.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file_system.h"
#include "tenon/tensor.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's name.

namespace tenon {

class Threads;

/// A file in an archive.
struct Member {
  std::string name;
  /// Null until `extract` has given it.
  std::shared_ptr<const File> content = {};
  std::function<std::shared_ptr<const File>(const Threads&)> extract = {};
};

// These list an archive's files, with their names as they are stored.

std::vector<Member> zip_members(const std::shared_ptr<const File>& archive);
/// Gzip data has no index, so the members of a compressed archive are all read into memory.
std::vector<Member> tar_members(const std::shared_ptr<const File>& archive, bool is_gzipped);

/// A range of `whole`. Throws unless `whole` has it.
std::unique_ptr<File> part_of_file(std::shared_ptr<const File> whole, int64_t offset, int64_t size);

/// Decompresses a file from its start.
class InflatingReader {
 public:
  enum class Format : uint8_t { kDeflate, kGzip };

  InflatingReader(std::shared_ptr<const File> source, Format format);
  ~InflatingReader();
  InflatingReader(const InflatingReader&) = delete;
  InflatingReader& operator=(const InflatingReader&) = delete;

  /// Fills `destination`, unless the data ends first, and gives the count of bytes.
  size_t read_some(std::span<std::byte> destination);
  /// The next bytes as a file in memory, which counts against the limits. Throws before it reads
  /// if the source is too short to hold that many.
  std::shared_ptr<const File> read_file(int64_t size);

 private:
  bool refill();

  std::shared_ptr<const File> source_;
  Format format_;
  std::unique_ptr<z_stream_s> stream_;
  std::vector<std::byte> buffer_;
  int64_t position_ = 0;
  bool has_ended_ = false;
};

}  // namespace tenon
