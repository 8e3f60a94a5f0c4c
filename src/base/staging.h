// Replacing files so that a reader finds the old ones or the new ones, whenever a failure or a
// crash comes. Unless it says otherwise, a function that throws has replaced nothing.
#pragma once

#include <span>
#include <string>

#include "base/file_system.h"
#include "base/function_ref.h"

namespace tenon {

/// A new hidden name for a file that is made ready. What still has it goes when this object does.
class StagedFile {
 public:
  /// Lies beside `target`, and its name ends in `ending`.
  StagedFile(FileSystem& files, const std::string& target, std::string_view ending = "");
  StagedFile(const StagedFile&) = delete;
  StagedFile& operator=(const StagedFile&) = delete;
  ~StagedFile();

  const std::string& path() const { return path_; }

 private:
  FileSystem& files_;
  std::string path_;
};

/// A new hidden folder on the disk, in which files are made ready. It goes, with what is left in
/// it, when this object does.
class StagingFolder {
 public:
  /// Lies beside `target`, whose folders are made as needed.
  explicit StagingFolder(const std::string& target);
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder();

  const std::string& path() const { return path_; }
  /// Whether the folder stays after all, for when it holds something that must not be lost.
  void keep(bool is_kept) { is_kept_ = is_kept; }

 private:
  std::string path_;
  bool is_kept_ = false;
};

/// The absolute path, without links or a final slash, of something that need not exist.
std::string real_path(const std::string& path);

/// Calls `work` and ignores its failure, for tidying that must not change an outcome.
void attempt(FunctionRef<void()> work) noexcept;

/// Gives `to` the content of the file `from` in one step, at no cost where they can share it.
void copy_file(FileSystem& files, const std::string& from, const std::string& to);

struct Replacement {
  std::string staged;
  std::string target;
};

/// Moves files over their targets, which share a folder on the disk, in one step. For a moment the
/// targets are symbolic links, and a crash may leave them so. If the last target is new, or the
/// file system has no such links, they move in turn, and the last is missing meanwhile.
void replace_together(std::span<const Replacement> replacements);

/// What the names in a folder are to its replacement.
struct FolderRoles {
  /// Whether the name is the user's own, and so is not replaced.
  FunctionRef<bool(const std::string&)> stays;
  /// Whether readers take the folder for empty without it.
  FunctionRef<bool(const std::string&)> is_main;
};

/// Puts the staged folder in place of the folder `target`. Both paths are real ones. That is one
/// step if the file system can exchange folders or has symbolic links, and a crash may leave files
/// as such links. Otherwise the main file is missing meanwhile. The permissions of `target` stay.
/// An error that comes after the step says so.
void replace_folder(StagingFolder& staging, const std::string& target, const FolderRoles& roles);

/// For a missing `path` on a file system without links, the hidden folder in which a killed save
/// may have left its old files. Empty if there is none.
std::string find_set_aside(const FileSystem& files, const std::string& path);

}  // namespace tenon
