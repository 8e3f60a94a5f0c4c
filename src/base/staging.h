// Replacing several files on disk, so that a failure or a crash leaves the old ones whole.
#pragma once

#include <string>

namespace tenon {

/// A new hidden folder in which files are made ready. It goes, with what is left in it, when this
/// object does.
class StagingFolder {
 public:
  /// Lies beside `target`, whose folders are made as needed.
  explicit StagingFolder(const std::string& target);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  const std::string& path() const { return path_; }
  /// Leaves the folder where it is, for when it holds something that must not be lost.
  void keep() { path_.clear(); }

 private:
  std::string path_;
};

/// The absolute path, without links or a final slash, of something that need not exist.
std::string real_path(const std::string& path);

/// Swaps two folders, in one step where the file system can. `target` takes the other's content and
/// keeps its own permissions.
void exchange_folders(const std::string& staged, const std::string& target);

/// Gives a file a second name, in place of any file of that name. False if the file system cannot.
bool link_file(const std::string& existing, const std::string& name);

/// Makes the names in a folder last through a loss of power, where the file system can.
void sync_folder(const std::string& folder);

}  // namespace tenon
