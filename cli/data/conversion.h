#pragma once

#include "tenon/tensor.h"

namespace tenon::cli {

/// `value` as `dtype`, if that loses no meaning. Floats may be rounded; nothing may overflow, and
/// no fraction or imaginary part may be dropped. An unknown dtype leaves the value as it is.
Tensor convert_input(const Tensor& value, DType dtype);

}  // namespace tenon::cli
