#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/file_system.h"

namespace tenon {

/// Files held in memory, starting with `contents` by path. A folder exists while it holds a file.
/// It may be used from many threads.
std::shared_ptr<FileSystem> memory_files(std::map<std::string, std::string> contents = {});

/// An open file that is in no file system. `path` is for messages.
std::unique_ptr<File> memory_file(std::string path, std::string content);

}  // namespace tenon
