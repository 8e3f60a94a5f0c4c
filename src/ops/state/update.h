#pragma once

#include "tensor/tensors.h"

namespace tenon::core {

enum class Update : uint8_t { kReplace, kAdd, kSubtract, kMultiply, kDivide, kMinimum, kMaximum };

/// Like `copy_elements`, but may combine them with what is there. The caller checks the ranges and
/// that the dtypes are the same.
void update_elements(Update how, const Tensor& from, int64_t from_offset, Tensor& to,
                     int64_t to_offset, int64_t count);

}  // namespace tenon::core
