#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/file_system.h"

namespace tenon {

/// A read-only view of the `allowed` files and folders of `files`. Any other path, and any change,
/// throws `Code::kPermissionDenied`; only listing the folder of an allowed path also works, and
/// shows what is allowed. Paths are compared as text in normal form, so spell them from the same
/// root. Symbolic links inside an allowed folder are followed, as model caches are made of them.
std::shared_ptr<FileSystem> confined_files(std::shared_ptr<const FileSystem> files,
                                           std::vector<std::string> allowed);

}  // namespace tenon
