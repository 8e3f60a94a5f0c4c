// Floats of one byte. float8_e5m2 is the upper half of a float16. float8_e4m3fn has one more bit
// of precision and no infinities, and its only NaN has every bit set but perhaps the sign.
#pragma once

#include "base/integers.h"
#include "tenon/dtype.h"

namespace tenon {

double from_float8(uint8_t bits, DType dtype);

/// Rounds to nearest even. What is too large becomes infinity, or NaN if the dtype has none.
uint8_t to_float8(double value, DType dtype);

}  // namespace tenon
