#pragma once

#include <span>

#include "kernels/gemm.h"
#include "kernels/low_precision/microkernel.h"

namespace tenon::kernels {

/// One head: `out = softmax(scale * queries * keys + masks) * values`. No size is zero.
struct Attention {
  int64_t rows;
  int64_t depth;
  int64_t positions;
  int64_t columns;
  Matrix queries;  // rows x depth
  Matrix keys;     // depth x positions
  Matrix values;   // positions x columns
  float scale;
  /// Each is rows x positions, with a stride of 0 where it repeats, and else contiguous rows.
  std::span<const Matrix> masks;
  float* out;
  int64_t out_stride;
  /// If set, one whose left operand is bfloat16, which may then do the products.
  const low_precision::Microkernel* kernel = nullptr;
};

/// Works on a few rows at a time, whose scores never leave the cache, on this thread.
void attend(const Attention& head);

}  // namespace tenon::kernels
