// Tensors as text, in the two layouts that TensorFlow's ops print.
#pragma once

#include <string>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon::core {

/// The first `limit` elements on one line, as in `[1 2][3...]...`. A negative limit shows all.
std::string summarize_start(const Tensor& tensor, int64_t limit);

/// NumPy's layout, with `limit` entries at each end of each axis. A negative limit shows all.
std::string summarize_ends(const Tensor& tensor, int64_t limit);

}  // namespace tenon::core
