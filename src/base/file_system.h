#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/integers.h"

namespace tenon {

/// An open file. It may be read from many threads.
class File {
 public:
  virtual ~File() = default;

  virtual int64_t size() const = 0;
  /// Fills `destination` from `offset` on. Throws `Code::kDataLoss` if the file ends first.
  virtual void read_at(int64_t offset, std::span<std::byte> destination) const = 0;

  /// Maps bytes of the file into memory, read-only, for as long as the result is held. Null if the
  /// file cannot be mapped. Touching them kills the process if the file has been cut short since.
  virtual std::shared_ptr<const std::byte> map(int64_t /*offset*/, int64_t /*size*/) const {
    return nullptr;
  }

  /// All of it. Throws if it does not fit in memory.
  std::string read() const;
};

/// Where models and ops find files: the disk, memory, or the part of either that they may touch.
/// Errors name the path.
class FileSystem {
 public:
  enum class Kind { kMissing, kFile, kFolder };

  virtual ~FileSystem() = default;

  virtual Kind kind(const std::string& path) const = 0;
  /// The names in a folder, sorted.
  virtual std::vector<std::string> list(const std::string& folder) const = 0;
  virtual std::unique_ptr<File> open(const std::string& path) const = 0;
  /// Where `path` leads once symbolic links are followed, in normal form. It need not exist.
  virtual std::string real_path(const std::string& path) const;

  /// Writes `parts` in order, making folders as needed. The old file stays whole if that fails.
  virtual void write(const std::string& path, std::span<const std::string_view> parts) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  /// Removes a file or an empty folder.
  virtual void remove(const std::string& path) = 0;

  /// The whole of a file.
  std::string read(const std::string& path) const { return open(path)->read(); }
};

}  // namespace tenon
