#include "base/system_calls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <system_error>

#include "base/fail.h"
#include "base/integers.h"
#include "base/paths.h"

namespace tenon {
namespace {

Code code_of(int error) {
  switch (error) {
    case ENOENT:
    case ENOTDIR: return Code::kNotFound;
    case EACCES:
    case EPERM:
    case EROFS: return Code::kPermissionDenied;
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
    case ENOSPC: return Code::kResourceExhausted;
    case ENAMETOOLONG: return Code::kInvalidArgument;
    case EIO: return Code::kDataLoss;
    default: return Code::kFailedPrecondition;
  }
}

}  // namespace

void fail_with_errno(std::string_view action, const std::string& path) {
  const int error = errno;
  fail(code_of(error), "cannot {} '{}': {}", action, path, std::generic_category().message(error));
}

const char* system_path(const std::string& path) {
  require(path.find('\0') == std::string::npos, "the path that starts '{}' contains a zero byte",
          path.c_str());
  return path.c_str();
}

void refuse_uri(const std::string& path) {
  if (const std::string_view scheme = uri_scheme(path); !scheme.empty()) {
    fail(Code::kUnimplemented, "cannot write to a {}:// address; give a path on this machine",
         scheme);
  }
}

void make_folders(const std::string& folder) {
  for (size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    const std::string ancestor = folder.substr(0, end);
    struct stat status = {};
    if (::stat(system_path(ancestor), &status) == 0) continue;
    if (::mkdir(ancestor.c_str(), 0777) != 0 && errno != EEXIST) {
      fail_with_errno("make the folder", ancestor);
    }
    sync_folder(parent_path(ancestor));
  }
}

void sync_folder(const std::string& folder) noexcept {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

std::string hidden_path(const std::string& neighbour) {
  // The process's number alone would repeat in each new container.
  static std::atomic<int64_t> serial = std::chrono::system_clock::now().time_since_epoch().count();
  return join_path(parent_path(neighbour), fmt::format(".tenon-{}-{:x}", ::getpid(), serial++));
}

}  // namespace tenon
