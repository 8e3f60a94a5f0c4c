#include "base/memory_files.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/paths.h"

namespace tenon {
namespace {

// Shared, so that an open file outlives its replacement, as on disk.
using Content = std::shared_ptr<const std::string>;

class MemoryFile final : public File {
 public:
  MemoryFile(std::string path, Content content)
      : path_(std::move(path)), content_(std::move(content)) {}

  int64_t size() const override { return std::ssize(*content_); }

  void read_at(int64_t offset, std::span<std::byte> destination) const override {
    if (offset < 0 || offset > size() - std::ssize(destination)) {
      fail(Code::kDataLoss, "'{}' is cut short: it has {} bytes, but {} are needed at offset {}",
           path_, size(), destination.size(), offset);
    }
    std::ranges::copy(std::as_bytes(std::span(*content_)).subspan(offset, destination.size()),
                      destination.begin());
  }

 private:
  std::string path_;
  Content content_;
};

class MemoryFiles final : public FileSystem {
 public:
  void store(const std::string& path, std::string content) {
    const std::lock_guard lock(mutex_);
    files_[normal_path(path)] = std::make_shared<const std::string>(std::move(content));
  }

  Kind kind(const std::string& path) const override {
    const std::lock_guard lock(mutex_);
    if (files_.contains(normal_path(path))) return Kind::kFile;
    return names_in(path).empty() ? Kind::kMissing : Kind::kFolder;
  }

  std::vector<std::string> list(const std::string& folder) const override {
    const std::lock_guard lock(mutex_);
    const std::set<std::string> names = names_in(folder);
    if (names.empty()) fail(Code::kNotFound, "cannot list '{}': no such folder in memory", folder);
    return {names.begin(), names.end()};
  }

  std::unique_ptr<File> open(const std::string& path) const override {
    const std::lock_guard lock(mutex_);
    return std::make_unique<MemoryFile>(path, find("open", path)->second);
  }

  void write(const std::string& path, std::span<const std::string_view> parts) override {
    std::string content;
    for (const std::string_view part : parts) content += part;
    store(path, std::move(content));
  }

  void rename(const std::string& from, const std::string& to) override {
    const std::lock_guard lock(mutex_);
    std::string name = normal_path(to);
    auto file = files_.extract(find("rename", from));
    files_.erase(name);
    file.key() = std::move(name);
    files_.insert(std::move(file));
  }

  void remove(const std::string& path) override {
    const std::lock_guard lock(mutex_);
    files_.erase(find("remove", path));
  }

 private:
  using Files = std::map<std::string, Content>;

  Files::const_iterator find(std::string_view action, const std::string& path) const {
    const auto found = files_.find(normal_path(path));
    if (found == files_.end()) {
      fail(Code::kNotFound, "cannot {} '{}': no such file in memory", action, path);
    }
    return found;
  }

  std::set<std::string> names_in(const std::string& folder) const {
    std::set<std::string> names;
    for (const auto& [path, content] : files_) {
      const std::optional<std::string> rest = path_within(folder, path);
      if (rest && !rest->empty()) names.insert(rest->substr(0, rest->find('/')));
    }
    return names;
  }

  mutable std::mutex mutex_;
  Files files_;
};

}  // namespace

std::unique_ptr<File> memory_file(std::string path, std::string content) {
  return std::make_unique<MemoryFile>(std::move(path),
                                      std::make_shared<const std::string>(std::move(content)));
}

std::shared_ptr<FileSystem> memory_files(std::map<std::string, std::string> contents) {
  auto files = std::make_shared<MemoryFiles>();
  for (auto& [path, content] : contents) files->store(path, std::move(content));
  return files;
}

}  // namespace tenon
