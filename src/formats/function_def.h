#pragma once

#include <span>
#include <string_view>

#include "graph/function.h"

namespace tenon::core {

/// The functions in the parts of a FunctionDefLibrary. Each keeps a copy of its own bytes until its
/// body is first used.
FunctionLibrary decode_function_library(std::span<const std::string_view> parts);

}  // namespace tenon::core
