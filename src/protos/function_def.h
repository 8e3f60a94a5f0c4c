#pragma once

#include <span>
#include <string>
#include <string_view>

#include "graph/function.h"

namespace tenon::core {

/// The functions in the parts of a FunctionDefLibrary. Each keeps a copy of its own bytes.
FunctionLibrary decode_function_library(std::span<const std::string_view> parts);

/// One FunctionDef, whose body is checked at once. `library` has the functions that it uses as ops.
std::shared_ptr<const Function> decode_function_def(std::string_view wire,
                                                    const FunctionLibrary& library = {});

// A function that was decoded is encoded exactly as it came. For any other these throw, naming the
// node, if one has a fault or an internal op.

std::string encode_function_def(const Function& function, const FunctionLibrary& library = {});
std::string encode_function_library(const FunctionLibrary& library);

}  // namespace tenon::core
