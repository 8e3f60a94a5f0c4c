// What the ops that factorise batches of matrices share.
#pragma once

#include "tensor/dtypes.h"
#include "tensor/shapes.h"

namespace tenon::core {

/// The dtype that they compute in.
inline DType double_precision(DType dtype) {
  return kComplex.contains(dtype) ? DType::kComplex128 : DType::kFloat64;
}

inline Shape batch_of(const Shape& matrices) { return subshape(matrices, 0, -2); }

/// A batch of square matrices, with all that its last two dimensions say of each other.
inline Shape square_shape(const Shape& given) {
  Shape shape = with_rank_at_least(given, 2, "the matrix");
  const int64_t size = merge_dims(shape[-2], shape[-1], "the numbers of rows and columns");
  shape.set(-2, size);
  shape.set(-1, size);
  return shape;
}

}  // namespace tenon::core
