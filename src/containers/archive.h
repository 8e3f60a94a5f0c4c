// Reading the files inside a zip, tar or gzipped tar archive without unpacking it to disk.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "containers/member.h"

namespace tenon {

/// Whether `head` is the start of such an archive.
bool starts_archive(std::string_view head);

/// `outer`, in which the archive at `path` appears as a read-only folder.
class ArchiveFiles final : public FileSystem {
 public:
  /// Throws if the archive is damaged, or has a member that is a link or that lies outside it.
  /// Checksums are computed on `threads`, as `Threads` counts them.
  ArchiveFiles(std::shared_ptr<FileSystem> outer, std::string path, int threads);

  Kind kind(const std::string& path) const override;
  std::vector<std::string> list(const std::string& folder) const override;
  std::unique_ptr<File> open(const std::string& path) const override;
  std::string real_path(const std::string& path) const override;

  void write(const std::string& path, std::span<const std::string_view> parts) override;
  void rename(const std::string& from, const std::string& to) override;
  void remove(const std::string& path) override;

  /// Empties the folder, which frees what was decompressed. Files that are open stay readable.
  void release();

 private:
  void add(Member member);
  /// Whether some member's name starts with `folder` and a slash.
  bool has_folder(const std::string& folder) const;

  std::shared_ptr<FileSystem> outer_;
  std::string path_;
  int threads_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Member> members_;
};

}  // namespace tenon
