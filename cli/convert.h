// What `convert` lends to the other commands that write a model.
#pragma once

#include <string>

#include "arguments.h"
#include "models/write.h"

namespace tenon::cli {

/// The format that the path's ending names. Throws `UsageError`.
core::WriteRequest request_for(const std::string& path);

/// As `convert`, for a model that no file holds. Gives what is to be printed.
std::string write_new_model(core::LoadedModel model, const ConvertOptions& options);

}  // namespace tenon::cli
