#pragma once

#include "kernels/matmul.h"
#include "tensor/shapes.h"

namespace tenon::core {

/// What a matrix product makes of the axes before the last two.
enum class Batches : uint8_t { kNone, kEqual, kBroadcast };

/// Checks the operands of a matrix product.
Shape product_shape(const Shape& a, const Shape& b, kernels::Transposes transposes,
                    Batches batches);

}  // namespace tenon::core
