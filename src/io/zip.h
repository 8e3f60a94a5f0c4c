// Zip archives in memory.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct zip;

namespace tenon {

/// Whether `bytes` start as a zip archive does.
bool is_zip(std::string_view bytes);

/// Decompresses a member only when it is asked for. The bytes must outlive the reader, and one
/// thread may use it at a time.
class ZipReader {
 public:
  explicit ZipReader(std::string_view bytes);

  /// In the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  /// The member called `names()[index]`. Throws if it is damaged or does not fit in `memory_bytes`.
  std::string read(size_t index) const;

 private:
  std::shared_ptr<zip> archive_;
  std::vector<std::string> names_;
};

struct ZipMember {
  std::string name;
  std::string content;
};

/// An archive without compression. Equal members give equal bytes.
std::string encode_zip(std::vector<ZipMember> members);

}  // namespace tenon
