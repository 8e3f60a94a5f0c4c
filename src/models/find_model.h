#pragma once

#include <functional>
#include <string>

#include "base/file_system.h"

namespace tenon::core {

using ModelFileTest = std::function<bool(const std::string& path)>;

/// The file that `path` means: itself, a folder's saved_model.pb, that of its highest numbered
/// version, or the one model that the folder holds. Throws with the choices or with near names.
/// In a folder without any of TensorFlow's files, those that `is_other_model` accepts count.
std::string find_model_file(const FileSystem& files, const std::string& path,
                            const ModelFileTest& is_other_model = {});

}  // namespace tenon::core
