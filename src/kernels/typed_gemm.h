// Matrix products of the dtypes other than float32, which has gemm.h.
#pragma once

#include "base/threads.h"

namespace tenon::kernels {

/// A matrix in memory, with any strides.
template <class T>
struct Strided {
  T* data;
  int64_t row_stride;
  int64_t column_stride = 1;

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  /// The part that starts at an element.
  Strided from(int64_t row, int64_t column) const {
    return {&(*this)(row, column), row_stride, column_stride};
  }
  Strided transposed() const { return {data, column_stride, row_stride}; }
  operator Strided<const T>() const { return {data, row_stride, column_stride}; }
};

/// What becomes of the result's old elements.
enum class Accumulation : uint8_t { kReplace, kSubtractFrom };

template <class T>
struct TypedGemm {
  int64_t rows;
  int64_t depth;
  int64_t columns;
  Strided<const T> left;
  Strided<const T> right;
  T* out;
  int64_t out_stride = columns;
  Accumulation accumulation = Accumulation::kReplace;
};

/// `T` is float, double, a complex type or an unsigned integer, whose sums wrap around. float is
/// not vectorised, since it has gemm.h.
template <class T>
void multiply_typed(const TypedGemm<T>& gemm, const Threads& threads);

}  // namespace tenon::kernels
