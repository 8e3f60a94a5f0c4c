#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file_system.h"

namespace tenon {

/// A read-only view of the `allowed` files and folders of `files`. Any other path, and any change,
/// throws `Code::kPermissionDenied`; only listing the folder of an allowed path also works, and
/// shows what is allowed. Paths are compared as text in normal form, so spell them from the same
/// root. Symbolic links are followed: see `check_links`.
std::shared_ptr<FileSystem> confined_files(std::shared_ptr<const FileSystem> files,
                                           std::vector<std::string> allowed);

/// Throws `Code::kPermissionDenied` if a symbolic link takes one of `paths`, or anything inside
/// them, out of the folder that holds `main_file`. Caches are made of links, so if `main_file` is a
/// link too, the others may lead into the store that it leads into. A numbered version of a
/// SavedModel may link to the same part of a version beside it. `advice` is a way to allow a link,
/// as in "do this, or ".
void check_links(const FileSystem& files, const std::string& main_file,
                 std::span<const std::string> paths, std::string_view advice = "");

}  // namespace tenon
