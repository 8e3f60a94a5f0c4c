// Reading a number's text straight into the dtype that is wanted, so that no digit is lost on the
// way through another type.
#pragma once

#include <string_view>

#include "tenon/dtype.h"

namespace tenon {

/// Writes the number to `element`. The text is as C or JSON writes a number, or is `nan`, `inf`,
/// `infinity`, `true` or `false`. Floats are rounded, and a number beyond float64's range is
/// infinite. Throws if the number does not fit otherwise, or has a fraction that would be dropped.
using NumberParser = void (*)(std::string_view text, void* element);

/// Throws for a dtype that holds no numbers.
NumberParser number_parser(DType dtype);

/// The first of bool, int64, uint64 and float64 whose values are written as `text` is, or
/// `kInvalid` if it is not a number.
DType natural_dtype(std::string_view text);

}  // namespace tenon
