#pragma once

#include <string>

#include "base/file_system.h"

namespace tenon::core {

/// The file that `path` means: itself, a folder's saved_model.pb, that of its highest numbered
/// version, or the one model that the folder holds. Throws with the choices or with near names.
std::string find_model_file(const FileSystem& files, const std::string& path);

}  // namespace tenon::core
