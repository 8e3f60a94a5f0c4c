#pragma once

#include <complex>

#include "kernels/scratch.h"
#include "kernels/typed_gemm.h"

namespace tenon::kernels::factorization {

/// The factorisations scale their matrix so that its largest element is about 1. They then take
/// anything smaller than this for zero, so that no square that matters underflows.
inline constexpr double kNegligible = 1e-140;

inline double adjoint(double x) { return x; }
inline std::complex<double> adjoint(std::complex<double> x) { return std::conj(x); }

/// A matrix that starts as zeros and is stored by columns. Each column is filled up with zeros to
/// whole cache lines, so that SIMD loops need no remainders.
template <class T>
class Columns {
 public:
  /// The elements of a cache line.
  static constexpr int64_t kLine = 64 / sizeof(T);

  Columns(int64_t height, int64_t width)
      : height_(height),
        width_(width),
        stride_(round_up(height, kLine)),
        data_(memory_.reserve(stride_ * width)) {}
  Columns(Columns&&) noexcept = default;
  Columns& operator=(Columns&&) noexcept = default;

  static Columns identity(int64_t height, int64_t width) {
    Columns matrix(height, width);
    for (int64_t i = 0; i < height && i < width; ++i) matrix[i][i] = 1;
    return matrix;
  }

  int64_t height() const { return height_; }
  int64_t width() const { return width_; }
  int64_t stride() const { return stride_; }

  T* operator[](int64_t column) { return data_ + column * stride_; }
  const T* operator[](int64_t column) const { return data_ + column * stride_; }
  /// The transpose, whose rows are these columns.
  Strided<T> as_rows() { return {data_, stride_}; }
  Strided<const T> as_rows() const { return {data_, stride_}; }

 private:
  int64_t height_;
  int64_t width_;
  int64_t stride_;
  Scratch<T> memory_;
  T* data_;
};

}  // namespace tenon::kernels::factorization
