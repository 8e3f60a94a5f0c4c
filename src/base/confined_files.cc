#include "base/confined_files.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/paths.h"

namespace tenon {
namespace {

class ConfinedFiles final : public FileSystem {
 public:
  ConfinedFiles(std::shared_ptr<const FileSystem> files, std::vector<std::string> allowed)
      : files_(std::move(files)), allowed_(std::move(allowed)) {
    // An empty path would stand for the whole working folder.
    std::erase(allowed_, "");
  }

  Kind kind(const std::string& path) const override { return files_->kind(admit(path)); }

  std::vector<std::string> list(const std::string& folder) const override {
    const auto neighbour = std::ranges::find_if(allowed_, [&](const std::string& path) {
      return normal_path(parent_path(path)) == normal_path(folder);
    });
    if (resolve(folder) || neighbour == allowed_.end()) return files_->list(admit(folder));
    std::vector<std::string> names = files_->list(parent_path(*neighbour));
    std::erase_if(names,
                  [&](const std::string& name) { return !resolve(join_path(folder, name)); });
    return names;
  }

  std::unique_ptr<File> open(const std::string& path) const override {
    return files_->open(admit(path));
  }

  std::string real_path(const std::string& path) const override {
    return files_->real_path(admit(path));
  }

  void write(const std::string& path, std::span<const std::string_view> /*parts*/) override {
    refuse("write", path);
  }
  void rename(const std::string& from, const std::string& /*to*/) override {
    refuse("rename", from);
  }
  void remove(const std::string& path) override { refuse("remove", path); }

 private:
  // The result is built from the allowed path, so that no ".." of the caller's reaches the files,
  // where it could follow a symbolic link.
  std::optional<std::string> resolve(const std::string& path) const {
    for (const std::string& root : allowed_) {
      if (const auto rest = path_within(root, path)) return join_path(root, *rest);
    }
    return std::nullopt;
  }

  std::string admit(const std::string& path) const {
    if (std::optional<std::string> resolved = resolve(path)) return *std::move(resolved);
    fail(Code::kPermissionDenied,
         "cannot read '{}': unless file access is allowed, a model reads only its own checkpoint "
         "and assets",
         path);
  }

  [[noreturn]] static void refuse(std::string_view action, const std::string& path) {
    fail(Code::kPermissionDenied,
         "cannot {} '{}': unless file access is allowed, a model changes no files", action, path);
  }

  std::shared_ptr<const FileSystem> files_;
  std::vector<std::string> allowed_;
};

/// Whether the file is named after its content, as by git-annex and DVC, so that whoever can name
/// it knows what it holds.
bool is_named_by_hash(const std::string& path) {
  constexpr size_t kShortestHash = 30;
  size_t digits = 0;
  for (const char c : base_name(path)) {
    digits = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f') ? digits + 1 : 0;
    if (digits == kShortestHash) return true;
  }
  return false;
}

bool is_version_folder(const FileSystem& files, const std::string& folder) {
  const auto has = [&](const char* name) {
    return files.kind(join_path(folder, name)) == FileSystem::Kind::kFile;
  };
  const std::string name = base_name(folder);
  return !name.empty() && name.find_first_not_of("0123456789") == std::string::npos &&
         (has("saved_model.pb") || has("saved_model.pbtxt"));
}

std::string first_name(const std::string& path) { return path.substr(0, path.find('/')); }

/// Whether `real` lies in the folder `part`, such as "variables", of a version beside `home`.
bool is_in_sibling_version(const FileSystem& files, const std::string& home,
                           const std::string& part, const std::string& real) {
  const std::string versions = parent_path(home);
  const std::optional<std::string> below = path_within(versions, real);
  if (!below || part.empty() || !is_version_folder(files, home)) return false;
  const std::string sibling = join_path(versions, first_name(*below));
  return path_within(join_path(sibling, part), real) && is_version_folder(files, sibling);
}

}  // namespace

std::shared_ptr<FileSystem> confined_files(std::shared_ptr<const FileSystem> files,
                                           std::vector<std::string> allowed) {
  return std::make_shared<ConfinedFiles>(std::move(files), std::move(allowed));
}

void check_links(const FileSystem& files, const std::string& main_file,
                 std::span<const std::string> paths, std::string_view advice) {
  const std::string home = files.real_path(parent_path(main_file));
  const std::string main = files.real_path(main_file);
  const std::string store = parent_path(main);
  const auto is_own = [&](const std::string& real) {
    if (path_within(home, real)) return true;
    // A folder above the model's, such as the one that it was unpacked in, is no store.
    if (path_within(store, home)) return false;
    return path_within(store, real) || (is_named_by_hash(main) && is_named_by_hash(real));
  };
  std::set<std::string> folders;
  for (std::vector<std::string> pending(paths.begin(), paths.end()); !pending.empty();) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    const FileSystem::Kind kind = files.kind(path);
    if (kind == FileSystem::Kind::kMissing) continue;
    const std::string real = files.real_path(path);
    const auto part = [&] {
      return first_name(path_within(parent_path(main_file), path).value_or(""));
    };
    if (!is_own(real) && !is_in_sibling_version(files, home, part(), real)) {
      fail(Code::kPermissionDenied,
           "cannot read '{}': a symbolic link leads out of the model's folder, to '{}'; to allow "
           "that, {}put a copy in place of the link, as 'cp -RL' does",
           path, real, advice);
    }
    if (kind != FileSystem::Kind::kFolder) continue;
    // Links that lead round in circles would make a copy of the folder endless.
    if (!folders.insert(real).second) {
      fail(Code::kPermissionDenied, "cannot read '{}': symbolic links lead to '{}' twice", path,
           real);
    }
    for (const std::string& name : files.list(path)) pending.push_back(join_path(path, name));
  }
}

}  // namespace tenon
