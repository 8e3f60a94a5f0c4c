#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/integers.h"

namespace tenon {

/// The bytes of a file, a pipe or a device, read once from start to end.
class InputStream {
 public:
  /// Waits, if `path` is a pipe, until it has a writer.
  static InputStream open(const std::string& path);
  static InputStream standard_input();
  static InputStream from_memory(std::string bytes);

  InputStream(InputStream&&) noexcept;
  ~InputStream();

  /// If the bytes start as gzip data does, gives them decompressed from now on.
  void decompress_gzip();

  /// The next `count` bytes, or fewer at the end. They stay to be taken.
  std::string_view peek(size_t count);
  /// Some of the next bytes, and none only at the end.
  std::string take_some();
  /// Throws if they do not fit in `memory_bytes`.
  std::string take_all();

  /// The share of the file that has been read, or zero if its size is not known.
  double progress() const;

 private:
  class Source;
  class Inflater;

  explicit InputStream(std::unique_ptr<Source> source);
  std::string read_more();

  std::unique_ptr<Source> source_;
  std::unique_ptr<Inflater> inflater_;
  std::string peeked_;
};

}  // namespace tenon
