#pragma once

#include <string>

#include "base/file_system.h"
#include "ops/forest/forest.h"

namespace tenon::core {

/// Reads a random forest or gradient-boosted trees, as Yggdrasil Decision Forests stores them. The
/// path of each file is `prefix` and then its name, such as "header.pb". Every index is checked.
Forest read_forest(const FileSystem& files, const std::string& prefix);

}  // namespace tenon::core
