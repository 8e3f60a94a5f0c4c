// What the disk says of a model's versions.
#pragma once

#include <map>
#include <string>

#include "serve/versions/config.h"

namespace tenon::serve {

/// The paths of the versions that are on the disk and that `config` allows, by number. Throws if
/// the base path cannot be listed.
std::map<int64_t, std::string> list_versions(const ModelConfig& config);

/// Sums up the files below a path, so that a copy in progress can be noticed.
struct FolderStamp {
  /// Of the files' names, sizes and times.
  size_t hash = 0;
  int64_t bytes = 0;
  /// Whether a file was written in the last quarter of a second.
  bool is_changing = false;
};
/// A path that cannot be read counts as empty.
FolderStamp stamp_of(const std::string& path);

}  // namespace tenon::serve
