#pragma once

#include <memory>

#include "base/file_system.h"

namespace tenon {

/// The machine's own files, all of them.
std::shared_ptr<FileSystem> disk();

/// The same files, which "file://" URIs name too.
std::shared_ptr<FileSystem> disk_with_uris();

}  // namespace tenon
