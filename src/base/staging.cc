#include "base/staging.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "base/system_calls.h"

namespace tenon {
namespace {

/// Whether the last call failed because the file system has no such thing.
bool is_unsupported() {
  return errno == EINVAL || errno == ENOSYS || errno == ENOTSUP || errno == EPERM;
}

bool move(const std::string& from, const std::string& to) {
  return ::rename(from.c_str(), to.c_str()) == 0;
}

bool exchange_at_once([[maybe_unused]] const std::string& a,
                      [[maybe_unused]] const std::string& b) {
#if defined(RENAME_EXCHANGE)
  return ::renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
#elif defined(RENAME_SWAP)
  return ::renamex_np(a.c_str(), b.c_str(), RENAME_SWAP) == 0;
#else
  errno = ENOSYS;
  return false;
#endif
}

/// False if the file system has no symbolic links.
bool make_link(const std::string& name, const std::string& destination) {
  if (::symlink(destination.c_str(), name.c_str()) == 0) return true;
  if (!is_unsupported()) fail_with_errno("make the link", name);
  return false;
}

/// The work of `replace_together`. Each target becomes a link through one more link, "current",
/// which a single rename turns from the old files to the new. Those then take the links' places.
class Switch {
 public:
  explicit Switch(std::span<const Replacement> replacements)
      : folder_(parent_path(replacements.front().target)), staging_(replacements.front().target) {
    const std::shared_ptr<FileSystem> files = disk();
    for (const auto& [staged, target] : replacements) {
      const std::string name = base_name(target);
      Entry& entry =
          entries_.emplace_back(Entry{target, "", inside("new/" + name), inside("to-" + name)});
      if (files->kind(target) != FileSystem::Kind::kMissing) {
        entry.old = inside("old/" + name);
        make_folders(inside("old"));
        copy_file(*files, target, entry.old);
      }
      files->rename(staged, entry.fresh);
    }
  }

  void run() && {
    const bool has_links = !entries_.back().old.empty() && make_links();
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      if (!move(has_links ? entry.link : entry.fresh, entry.target)) give_up(i);
    }
    sync_folder(folder_);
    if (!has_links) return;
    if (!move(next_, current_)) give_up(entries_.size());
    sync_folder(staging_.path());
    settle(entries_.size(), &Entry::fresh);
  }

 private:
  struct Entry {
    std::string target;
    std::string old;  // Empty if the target is new.
    std::string fresh;
    std::string link;
  };

  std::string inside(const std::string& name) const { return join_path(staging_.path(), name); }

  bool make_links() const {
    bool are_made = make_link(current_, "old") && make_link(next_, "new");
    const std::string way = base_name(staging_.path()) + "/current/";
    for (const Entry& entry : entries_) {
      are_made = are_made && make_link(entry.link, way + base_name(entry.target));
    }
    sync_folder(staging_.path());
    return are_made;
  }

  /// Makes the first `count` targets the plain files of one side.
  void settle(size_t count, std::string Entry::* side) noexcept {
    for (const Entry& entry : std::span(entries_).first(count)) {
      const bool is_settled = (entry.*side).empty() ? ::unlink(entry.target.c_str()) == 0
                                                    : move(entry.*side, entry.target);
      if (!is_settled) staging_.keep(true);
    }
    sync_folder(folder_);
  }

  [[noreturn]] void give_up(size_t moved_count) {
    const int error = errno;
    settle(moved_count, &Entry::old);
    errno = error;
    fail_with_errno("replace", entries_.back().target);
  }

  std::string folder_;
  StagingFolder staging_;
  std::string current_ = inside("current");
  std::string next_ = inside("next");
  std::vector<Entry> entries_;
};

/// For a file system that cannot exchange: `target` is missing for a moment.
void exchange_in_turn(const std::string& staged, const std::string& target) {
  const std::string aside = staged + ".old";
  if (!move(target, aside)) fail_with_errno("replace", target);
  const bool is_replaced = move(staged, target);
  const int error = errno;
  if (!move(aside, is_replaced ? staged : target)) {
    fail_with_errno(is_replaced ? "tidy up: the new folder is in place, and the old one is"
                                : "put back the old folder, which is now",
                    aside);
  }
  errno = error;
  if (!is_replaced) fail_with_errno("replace", target);
}

/// Moves a file or a folder over the link that stands in for it, if there is one.
void move_over_link(const std::string& from, const std::string& link) {
  if (move(from, link) || exchange_at_once(from, link)) return;
  if (is_unsupported() && ::unlink(link.c_str()) == 0 && move(from, link)) return;
  fail_with_errno("move", from);
}

}  // namespace

StagedFile::StagedFile(FileSystem& files, const std::string& target, std::string_view ending)
    : files_(files), path_(hidden_path(target).append(ending)) {}

StagedFile::~StagedFile() {
  attempt([&] {
    if (files_.kind(path_) != FileSystem::Kind::kMissing) files_.remove(path_);
  });
}

StagingFolder::StagingFolder(const std::string& target) : path_(hidden_path(target)) {
  const std::string folder = parent_path(target);
  make_folders(folder);
  if (::mkdir(path_.c_str(), 0777) != 0) fail_with_errno("write in the folder", folder);
}

StagingFolder::~StagingFolder() {
  constexpr int kOpenFolders = 8;
  const auto remove = [](const char* path, const struct stat*, int, FTW*) {
    std::remove(path);
    return 0;
  };
  if (!is_kept_) ::nftw(path_.c_str(), remove, kOpenFolders, FTW_DEPTH | FTW_PHYS);
}

std::string real_path(const std::string& path) {
  char resolved[PATH_MAX];
  std::string existing = path;
  std::string rest;
  while (::realpath(system_path(existing), resolved) == nullptr) {
    if ((errno != ENOENT && errno != ENOTDIR) || existing == ".") fail_with_errno("look at", path);
    rest = join_path(base_name(existing), rest);
    existing = parent_path(existing);
  }
  return normal_path(join_path(resolved, rest));
}

void attempt(FunctionRef<void()> work) noexcept {
  try {
    work();
  } catch (const std::exception&) {
    return;
  }
}

void copy_file(FileSystem& files, const std::string& from, const std::string& to) {
  const StagedFile staged(files, to);
  const bool is_linked = (&files == disk().get() || &files == disk_with_uris().get()) &&
                         ::linkat(AT_FDCWD, system_path(local_path(from)), AT_FDCWD,
                                  system_path(local_path(staged.path())), AT_SYMLINK_FOLLOW) == 0;
  if (!is_linked) {
    const std::string content = files.read(from);
    const std::string_view whole = content;
    files.write(staged.path(), {&whole, 1});
  }
  files.rename(staged.path(), to);
}

void replace_together(std::span<const Replacement> replacements) { Switch(replacements).run(); }

void replace_folder(StagingFolder& staging, const std::string& target,
                    FunctionRef<bool(const std::string&)> stays) {
  const std::shared_ptr<FileSystem> files = disk();
  const std::string& staged = staging.path();
  const std::string parent = parent_path(target);
  // Once the folders have changed places, these lead to the originals.
  for (const std::string& name : files->list(target)) {
    if (stays(name)) make_link(join_path(staged, name), "../" + base_name(staged) + "/" + name);
  }
  // Not every file system keeps permissions, so failing to carry them over is no error.
  if (struct stat old = {}; ::stat(target.c_str(), &old) == 0) {
    ::chmod(staged.c_str(), old.st_mode & 07777);
  }
  sync_folder(staged);
  if (!exchange_at_once(staged, target)) {
    if (!is_unsupported()) fail_with_errno("replace", target);
    exchange_in_turn(staged, target);
  }
  sync_folder(parent);

  staging.keep(true);
  try {
    for (const std::string& name : files->list(staged)) {
      if (stays(name)) move_over_link(join_path(staged, name), join_path(target, name));
    }
  } catch (const std::exception&) {
    throw current_error(fmt::format(
        "the new folder is in place, but other files of the old one are in '{}'", staged));
  }
  sync_folder(target);
  staging.keep(false);
}

}  // namespace tenon
