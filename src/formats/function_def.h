#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/function.h"

namespace tenon::core {

/// The functions in the parts of a FunctionDefLibrary. Each keeps a copy of its own bytes, and of
/// the library's entries about its gradient.
FunctionLibrary decode_function_library(std::span<const std::string_view> parts);

/// A FunctionDefLibrary of functions that were decoded, each exactly as it came.
std::string encode_function_library(const FunctionLibrary& library);

}  // namespace tenon::core
