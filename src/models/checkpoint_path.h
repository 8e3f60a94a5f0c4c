// From the ways in which people name a checkpoint to the prefix that opens it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file_system.h"

namespace tenon::core {

/// `path` without the ending of a checkpoint's index, data file, V1 shard or MetaGraph.
std::string checkpoint_prefix(const std::string& path);

/// The checkpoint that has `path` as its prefix, as one of its files or as its MetaGraph.
std::optional<std::string> checkpoint_at(const FileSystem& files, const std::string& path);

/// The checkpoints that lie in a folder.
std::vector<std::string> checkpoints_in(const FileSystem& files, const std::string& folder);

/// As `checkpoint_at`, but `path` may also be a folder or its state file. Throws if there is no
/// checkpoint, or if there are several and nothing says which.
std::string find_checkpoint(const FileSystem& files, const std::string& path);

}  // namespace tenon::core
