#pragma once

#include <string_view>

#include "tenon/tensor.h"

namespace tenon::cli {

/// Reads a value as people type it, such as `-1.5`, `nan`, `true`, `'text'` or `[[1, 2], [3, 4]]`.
/// See `TensorBuilder` for the dtype. If that is string, text that starts with no bracket or quote
/// is one string just as it stands.
Tensor parse_literal(std::string_view text, DType dtype);

/// Whether `text` starts with a bracket or a quote.
bool is_delimited(std::string_view text);

}  // namespace tenon::cli
