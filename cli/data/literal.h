#pragma once

#include <string_view>

#include "tenon/tensor.h"

namespace tenon::cli {

/// Reads a value such as `-1.5`, `nan`, `true`, `"text"` or `[[1, 2], [3, 4]]`.
///
/// The result is bool, int64, uint64, float64 or string: the first that holds every item. If
/// `wants_strings`, every item is a string, and text that starts with no bracket or quote is one
/// string just as it stands.
Tensor parse_literal(std::string_view text, bool wants_strings);

/// Whether `text` starts with a bracket or a quote.
bool is_delimited(std::string_view text);

}  // namespace tenon::cli
