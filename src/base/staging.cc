#include "base/staging.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>

#include "base/fail.h"
#include "base/paths.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

void check(const std::error_code& error, std::string_view action, const std::string& path) {
  if (!error) return;
  const bool is_denied =
      error == std::errc::permission_denied || error == std::errc::read_only_file_system;
  fail(is_denied ? Code::kPermissionDenied : Code::kFailedPrecondition, "cannot {} '{}': {}",
       action, path, error.message());
}

bool exchange_at_once([[maybe_unused]] const char* a, [[maybe_unused]] const char* b) {
#if defined(RENAME_EXCHANGE)
  return ::renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0;
#elif defined(RENAME_SWAP)
  return ::renamex_np(a, b, RENAME_SWAP) == 0;
#else
  return false;
#endif
}

}  // namespace

StagingFolder::StagingFolder(const std::string& target) {
  static std::atomic<uint64_t> serial = 0;
  const std::string folder = parent_path(target);
  std::error_code error;
  fs::create_directories(folder, error);
  check(error, "make the folder", folder);
  do {
    path_ = join_path(folder, fmt::format(".tenon-{}-{}.staging", ::getpid(), serial++));
  } while (!fs::create_directory(path_, error) && !error);
  check(error, "write in the folder", folder);
}

StagingFolder::~StagingFolder() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

std::string real_path(const std::string& path) {
  std::error_code error;
  fs::path real = fs::absolute(path, error);
  if (!error) real = fs::weakly_canonical(real, error);
  check(error, "look at", path);
  return normal_path(real.string());
}

void exchange_folders(const std::string& staged, const std::string& target) {
  std::error_code error;
  // Not every file system keeps permissions, so failing to carry them over is no error.
  if (const fs::file_status old = fs::status(target, error); !error) {
    fs::permissions(staged, old.permissions(), error);
  }
  if (exchange_at_once(staged.c_str(), target.c_str())) return;

  const std::string aside = staged + ".old";
  fs::rename(target, aside, error);
  check(error, "replace", target);
  fs::rename(staged, target, error);
  std::error_code last;
  fs::rename(aside, error ? target : staged, last);
  check(last, "move the old folder, which is now", aside);
  check(error, "replace", target);
}

bool link_file(const std::string& existing, const std::string& name) {
  ::unlink(name.c_str());
  return ::link(existing.c_str(), name.c_str()) == 0;
}

void sync_folder(const std::string& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace tenon
