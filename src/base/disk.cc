#include "base/disk.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <utility>

#include "base/fail.h"
#include "base/pages.h"
#include "base/paths.h"
#include "base/staging.h"
#include "base/system_calls.h"

namespace tenon {
namespace {

// Some systems refuse to move 2 GB or more in one call.
constexpr size_t kLargestTransfer = size_t{1} << 30;

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status = {};
  if (::stat(system_path(path), &status) == 0) return status;
  if (errno != ENOENT && errno != ENOTDIR) fail_with_errno("look at", path);
  return std::nullopt;
}

void require_regular(const struct stat& status, std::string_view action, const std::string& path) {
  if (S_ISREG(status.st_mode)) return;
  fail(Code::kFailedPrecondition, "cannot {} '{}': it is {}, not a regular file", action, path,
       S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

class DiskFile final : public File {
 public:
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit DiskFile(std::string path)
      : path_(std::move(path)),
        file_(::open(system_path(path_), O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)) {
    struct stat status = {};
    if (file_.number() < 0 || ::fstat(file_.number(), &status) != 0) fail_with_errno("open", path_);
    require_regular(status, "read", path_);
    size_ = status.st_size;
    modified_ = status.st_mtim;
  }

  int64_t size() const override { return size_; }

  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    while (!destination.empty()) {
      const ssize_t count = ::pread(file_.number(), destination.data(),
                                    std::min(destination.size(), kLargestTransfer), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail_with_errno("read", path_);
      if (count == 0) {
        fail(Code::kDataLoss, "'{}' is cut short: {} bytes are missing at offset {}", path_,
             destination.size(), offset);
      }
      destination = destination.subspan(count);
      offset += count;
    }
    // A model holds some of its files open, and must not mix their old contents with new ones.
    struct stat status = {};
    if (::fstat(file_.number(), &status) == 0 &&
        (status.st_size != size_ || status.st_mtim.tv_sec != modified_.tv_sec ||
         status.st_mtim.tv_nsec != modified_.tv_nsec)) {
      fail(Code::kDataLoss, "'{}' has been changed since it was opened; load it again", path_);
    }
  }

  std::shared_ptr<const std::byte> map(int64_t offset, int64_t size) const override {
    const int64_t skipped = offset % page_size();
    const int64_t length = skipped + size;
    void* start = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, file_.number(), offset - skipped);
    if (start == MAP_FAILED) return nullptr;
    return {static_cast<const std::byte*>(start) + skipped,
            [start, length](const std::byte*) { ::munmap(start, length); }};
  }

 private:
  std::string path_;
  Descriptor file_;
  int64_t size_ = 0;
  timespec modified_ = {};
};

// Returns false, with errno set, on failure.
bool write_all(const Descriptor& file, std::span<const std::string_view> parts) {
  for (std::string_view part : parts) {
    while (!part.empty()) {
      const ssize_t count =
          ::write(file.number(), part.data(), std::min(part.size(), kLargestTransfer));
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) part.remove_prefix(count);
    }
  }
  return ::fsync(file.number()) == 0;
}

class Disk final : public FileSystem {
 public:
  Kind kind(const std::string& path) const override {
    const std::optional<struct stat> status = status_of(path);
    if (!status) return Kind::kMissing;
    return S_ISDIR(status->st_mode) ? Kind::kFolder : Kind::kFile;
  }

  std::vector<std::string> list(const std::string& folder) const override {
    const auto close = [](DIR* open_folder) { ::closedir(open_folder); };
    const std::unique_ptr<DIR, decltype(close)> stream(::opendir(system_path(folder)));
    if (!stream) fail_with_errno("list", folder);
    std::vector<std::string> names;
    while (true) {
      errno = 0;
      const dirent* entry = ::readdir(stream.get());
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      if (name != "." && name != "..") names.emplace_back(name);
    }
    if (errno != 0) fail_with_errno("list", folder);
    std::ranges::sort(names);
    return names;
  }

  std::unique_ptr<File> open(const std::string& path) const override {
    return std::make_unique<DiskFile>(path);
  }

  std::string real_path(const std::string& path) const override { return tenon::real_path(path); }

  void write(const std::string& path, std::span<const std::string_view> parts) override {
    refuse_uri(path);
    const std::optional<struct stat> old = status_of(path);
    if (old) require_regular(*old, "write", path);
    // Writing to a symbolic link replaces the file behind it, not the link.
    const std::string target = old ? real_path(path) : path;
    const std::string folder = parent_path(target);
    make_folders(folder);

    const std::string temporary = hidden_path(target);
    const Descriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (file.number() < 0) fail_with_errno("write", path);
    // Not every file system keeps permissions, so failing to carry them over is no error.
    if (old) ::fchmod(file.number(), old->st_mode & 0777);
    if (write_all(file, parts) && ::rename(temporary.c_str(), target.c_str()) == 0) {
      return sync_folder(folder);
    }
    const int error = errno;
    ::unlink(temporary.c_str());
    errno = error;
    fail_with_errno("write", path);
  }

  void rename(const std::string& from, const std::string& to) override {
    refuse_uri(to);
    const std::string folder = parent_path(to);
    make_folders(folder);
    const std::string action = fmt::format("rename '{}' to", from);
    if (::rename(system_path(from), system_path(to)) != 0) fail_with_errno(action, to);
    sync_folder(folder);
  }

  void remove(const std::string& path) override {
    if (std::remove(system_path(path)) != 0) fail_with_errno("remove", path);
  }
};

class DiskWithUris final : public FileSystem {
 public:
  Kind kind(const std::string& path) const override { return disk_.kind(local_path(path)); }
  std::vector<std::string> list(const std::string& folder) const override {
    return disk_.list(local_path(folder));
  }
  std::unique_ptr<File> open(const std::string& path) const override {
    return disk_.open(local_path(path));
  }
  std::string real_path(const std::string& path) const override {
    return disk_.real_path(local_path(path));
  }
  void write(const std::string& path, std::span<const std::string_view> parts) override {
    disk_.write(local_path(path), parts);
  }
  void rename(const std::string& from, const std::string& to) override {
    disk_.rename(local_path(from), local_path(to));
  }
  void remove(const std::string& path) override { disk_.remove(local_path(path)); }

 private:
  Disk disk_;
};

}  // namespace

std::shared_ptr<FileSystem> disk() {
  // Never destroyed, since other threads may use it while the process exits.
  static Disk* const files = new Disk;
  return {std::shared_ptr<void>(), files};
}

std::shared_ptr<FileSystem> disk_with_uris() {
  static DiskWithUris* const files = new DiskWithUris;
  return {std::shared_ptr<void>(), files};
}

}  // namespace tenon
