#include "base/file_system.h"

#include "base/limits.h"
#include "base/paths.h"

namespace tenon {

std::string File::read() const {
  check_allocation(size(), 1, "a file");
  std::string content(size(), '\0');
  read_at(0, std::as_writable_bytes(std::span(content)));
  return content;
}

std::string FileSystem::real_path(const std::string& path) const { return normal_path(path); }

}  // namespace tenon
