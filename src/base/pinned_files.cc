#include "base/pinned_files.h"

#include <map>
#include <utility>

#include "base/memory_files.h"
#include "base/paths.h"

namespace tenon {
namespace {

class SharedFile final : public File {
 public:
  explicit SharedFile(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  int64_t size() const override { return file_->size(); }
  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    file_->read_at(offset, destination);
  }

 private:
  std::shared_ptr<const File> file_;
};

class PinnedFiles final : public FileSystem {
 public:
  PinnedFiles(std::shared_ptr<FileSystem> files, std::span<const std::string> paths,
              int64_t copied_bytes)
      : files_(std::move(files)) {
    for (const std::string& path : paths) {
      if (files_->kind(path) != Kind::kFile || pinned_.contains(normal_path(path))) continue;
      std::unique_ptr<File> file = files_->open(path);
      if (file->size() <= copied_bytes) {
        copied_bytes -= file->size();
        file = memory_file(path, file->read());
      }
      pinned_[normal_path(path)] = std::move(file);
    }
  }

  Kind kind(const std::string& path) const override {
    return pinned_.contains(normal_path(path)) ? Kind::kFile : files_->kind(path);
  }
  std::unique_ptr<File> open(const std::string& path) const override {
    const auto found = pinned_.find(normal_path(path));
    return found != pinned_.end() ? std::make_unique<SharedFile>(found->second)
                                  : files_->open(path);
  }

  std::vector<std::string> list(const std::string& folder) const override {
    return files_->list(folder);
  }
  std::string real_path(const std::string& path) const override { return files_->real_path(path); }
  void write(const std::string& path, std::span<const std::string_view> parts) override {
    files_->write(path, parts);
  }
  void rename(const std::string& from, const std::string& to) override { files_->rename(from, to); }
  void remove(const std::string& path) override { files_->remove(path); }

 private:
  std::shared_ptr<FileSystem> files_;
  std::map<std::string, std::shared_ptr<const File>> pinned_;
};

}  // namespace

std::shared_ptr<FileSystem> pinned_files(std::shared_ptr<FileSystem> files,
                                         std::span<const std::string> paths, int64_t copied_bytes) {
  return std::make_shared<PinnedFiles>(std::move(files), paths, copied_bytes);
}

}  // namespace tenon
