#include "base/confined_files.h"

#include <algorithm>
#include <optional>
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

}  // namespace

std::shared_ptr<FileSystem> confined_files(std::shared_ptr<const FileSystem> files,
                                           std::vector<std::string> allowed) {
  return std::make_shared<ConfinedFiles>(std::move(files), std::move(allowed));
}

}  // namespace tenon
