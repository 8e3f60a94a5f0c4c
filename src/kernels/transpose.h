// Reordering a tensor's axes. Axis `i` of the result is axis `permutation[i]` of the input.
#pragma once

#include <span>

#include "base/threads.h"
#include "kernels/strided_copy.h"
#include "tenon/tensor.h"

namespace tenon::kernels {

/// The result's shape. `shape` may be partly unknown.
Shape permuted(const Shape& shape, std::span<const int64_t> permutation);

/// A plan to keep, for transposing many tensors of one shape.
StridedCopy plan_transpose(const Shape& shape, std::span<const int64_t> permutation);

/// For any dtype. `out` has as many elements as `in`, and shares none with it.
void transpose(const Tensor& in, std::span<const int64_t> permutation, Tensor& out,
               const Threads& threads);

/// Transposes a `rows` by `columns` matrix of 4-byte elements that fits the cache. The strides are
/// the distances between rows.
void transpose_words(const uint32_t* from, int64_t from_stride, uint32_t* to, int64_t to_stride,
                     int64_t rows, int64_t columns);

}  // namespace tenon::kernels
