#include "base/staging.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <set>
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
  /// The targets lie in `folder` or below it. One that has no staged file is removed.
  Switch(const std::string& folder, std::span<const Replacement> replacements)
      : folders_{folder}, staging_(join_path(folder, "any")) {
    const std::shared_ptr<FileSystem> files = disk();
    for (const auto& [staged, target] : replacements) {
      const std::string name = path_within(folder, target).value();
      const std::string link = inside(fmt::format("link-{}", entries_.size()));
      Entry& entry = entries_.emplace_back(Entry{target, name, "", "", link});
      if (files->kind(target) != FileSystem::Kind::kMissing) {
        entry.old = inside("old/" + name);
        make_folders(parent_path(entry.old));
        copy_file(*files, target, entry.old);
      }
      if (!staged.empty()) files->rename(staged, entry.fresh = inside("new/" + name));
      if (folders_.insert(parent_path(target)).second) make_folders(parent_path(target));
    }
  }

  void run() && {
    const Entry& last = entries_.back();
    const bool has_links = !last.old.empty() && make_links();
    // Without links the files move in turn. The last is taken away first, so that a reader finds it
    // missing, and never finds it beside the other side's files.
    if (!has_links && !last.old.empty() && ::unlink(last.target.c_str()) != 0) give_up(0);
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Entry& entry = entries_[i];
      if (move(has_links ? entry.link : entry.fresh, entry.target)) continue;
      give_up(has_links || last.old.empty() ? i : entries_.size());
    }
    sync_folders();
    if (!has_links) return;
    if (!move(next_, current_)) give_up(entries_.size());
    sync_folder(staging_.path());
    settle(entries_.size(), &Entry::fresh);
  }

 private:
  struct Entry {
    std::string target;
    std::string name;   // The target's path in the folder.
    std::string old;    // Empty if the target is new.
    std::string fresh;  // Empty if it is removed.
    std::string link;
  };

  std::string inside(const std::string& name) const { return join_path(staging_.path(), name); }

  bool make_links() const {
    bool are_made = make_link(current_, "old") && make_link(next_, "new");
    const std::string way = base_name(staging_.path()) + "/current/";
    for (const Entry& entry : entries_) {
      std::string up;
      for (auto depth = std::ranges::count(entry.name, '/'); depth > 0; --depth) up += "../";
      are_made = are_made && make_link(entry.link, up.append(way).append(entry.name));
    }
    sync_folder(staging_.path());
    return are_made;
  }

  /// Makes the first `count` targets the plain files of one side.
  void settle(size_t count, std::string Entry::* side) noexcept {
    for (const Entry& entry : std::span(entries_).first(count)) {
      const bool is_settled = (entry.*side).empty()
                                  ? ::unlink(entry.target.c_str()) == 0 || errno == ENOENT
                                  : move(entry.*side, entry.target);
      if (!is_settled) staging_.keep(true);
    }
    sync_folders();
  }

  void sync_folders() const noexcept {
    for (const std::string& folder : folders_) sync_folder(folder);
  }

  [[noreturn]] void give_up(size_t moved_count) {
    const int error = errno;
    settle(moved_count, &Entry::old);
    errno = error;
    fail_with_errno("replace", entries_.back().target);
  }

  std::set<std::string> folders_;
  StagingFolder staging_;
  std::string current_ = inside("current");
  std::string next_ = inside("next");
  std::vector<Entry> entries_;
};

/// The paths, from `root`, of all that is not a folder, below those of its names that do not stay.
/// Nothing if one is a link to a folder.
std::optional<std::set<std::string>> replaced_files(const std::string& root,
                                                    FunctionRef<bool(const std::string&)> stays) {
  const std::shared_ptr<FileSystem> files = disk();
  std::vector<std::string> pending = files->list(root);
  std::erase_if(pending, stays);
  std::set<std::string> found;
  while (!pending.empty()) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    const std::string path = join_path(root, name);
    if (files->kind(path) != FileSystem::Kind::kFolder) {
      found.insert(name);
      continue;
    }
    if (real_path(path) != path) return std::nullopt;
    for (const std::string& inner : files->list(path)) pending.push_back(join_path(name, inner));
  }
  return found;
}

/// For a file system that has links but cannot exchange, such as NFS. False, with nothing changed,
/// if the two folders cannot be switched file by file.
bool switch_files(const std::string& staged, const std::string& target,
                  FunctionRef<bool(const std::string&)> stays) {
  const std::shared_ptr<FileSystem> files = disk();
  const std::string probe = hidden_path(join_path(staged, "any"));
  if (!make_link(probe, "any")) return false;
  if (::unlink(probe.c_str()) != 0) fail_with_errno("remove", probe);
  const auto fresh = replaced_files(staged, stays);
  const auto old = replaced_files(target, stays);
  if (!fresh || !old) return false;
  std::set<std::string> names = *fresh;
  names.insert(old->begin(), old->end());
  std::vector<Replacement> replacements;
  for (const std::string& name : names) {
    const auto below = names.lower_bound(name + "/");
    const std::string path = join_path(target, name);
    if (below != names.end() && below->starts_with(name + "/")) return false;
    if (files->kind(path) == FileSystem::Kind::kFolder) return false;
    replacements.push_back({fresh->contains(name) ? join_path(staged, name) : "", path});
  }
  const auto existing = std::ranges::find_if(replacements, [&](const Replacement& replacement) {
    return files->kind(replacement.target) != FileSystem::Kind::kMissing;
  });
  if (existing == replacements.end()) return false;
  std::swap(*existing, replacements.back());  // A switch uses links only if its last target exists.
  Switch(target, replacements).run();
  attempt([&] {
    for (const std::string& name : *old) {
      std::string folder = parent_path(name);
      for (; folder != "." && ::rmdir(join_path(target, folder).c_str()) == 0;)
        folder = parent_path(folder);
    }
  });
  return true;
}

/// For a file system that has neither, such as FAT. The main file leaves first and comes last, so a
/// reader finds it missing, and never finds it beside the other side's files.
void move_in_turn(const std::string& staged, const std::string& target, const FolderRoles& roles) {
  const std::shared_ptr<FileSystem> files = disk();
  StagingFolder aside(join_path(target, "any"));
  const std::string old = join_path(aside.path(), "old");
  make_folders(old);
  const auto parts_of = [&](const std::string& folder) {
    std::vector<std::string> names = files->list(folder);
    std::erase_if(names, roles.stays);
    std::ranges::partition(names, roles.is_main);
    return names;
  };
  std::vector<Replacement> moves;
  for (const std::string& name : parts_of(target)) {
    moves.push_back({join_path(target, name), join_path(old, name)});
  }
  const std::vector<std::string> fresh = parts_of(staged);
  for (auto name = fresh.rbegin(); name != fresh.rend(); ++name) {
    moves.push_back({join_path(staged, *name), join_path(target, *name)});
  }
  size_t done = 0;
  while (done < moves.size() && move(moves[done].staged, moves[done].target)) ++done;
  if (done == moves.size()) return sync_folder(target);

  const int error = errno;
  while (done > 0 && move(moves[done - 1].target, moves[done - 1].staged)) --done;
  aside.keep(done > 0);
  if (done > 0) fail_with_errno("put back the old files, which are now in", old);
  errno = error;
  fail_with_errno("replace", target);
}

/// Moves a file or a folder over the link that stands in for it, if there is one.
void move_over_link(const std::string& from, const std::string& link) {
  if (!move(from, link) && !exchange_at_once(from, link)) fail_with_errno("move", from);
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

void replace_together(std::span<const Replacement> replacements) {
  Switch(parent_path(replacements.front().target), replacements).run();
}

std::string find_set_aside(const FileSystem& files, const std::string& path) {
  const std::string folder = parent_path(path);
  for (const std::string& name : files.list(folder)) {
    if (!name.starts_with(".tenon-")) continue;
    const std::string old = join_path(folder, name + "/old");
    if (files.kind(join_path(old, base_name(path))) == FileSystem::Kind::kFile) return old;
  }
  return {};
}

void replace_folder(StagingFolder& staging, const std::string& target, const FolderRoles& roles) {
  const auto& stays = roles.stays;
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
    if (switch_files(staged, target, stays)) return;
    return move_in_turn(staged, target, roles);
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
