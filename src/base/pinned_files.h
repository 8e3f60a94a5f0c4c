#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/file_system.h"

namespace tenon {

/// `files`, with those at `paths` held open, so that they stay as they are when they are replaced
/// or removed. Paths that name no file are passed over.
std::shared_ptr<FileSystem> pinned_files(std::shared_ptr<FileSystem> files,
                                         std::span<const std::string> paths);

}  // namespace tenon
