#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/file_system.h"

namespace tenon {

/// `files`, with those at `paths` held open, so that they stay as they are when they are replaced
/// or removed. Paths that name no file are passed over. As many of the files as fit in
/// `copied_bytes` are read into memory instead, and so also outlast being overwritten in place.
std::shared_ptr<FileSystem> pinned_files(std::shared_ptr<FileSystem> files,
                                         std::span<const std::string> paths,
                                         int64_t copied_bytes = 0);

}  // namespace tenon
