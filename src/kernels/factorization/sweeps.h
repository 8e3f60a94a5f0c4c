// The SIMD loops of Householder's reductions. They are limited by memory, so each does all of a
// step's work in one pass over the matrix: it applies what the step before left pending, and
// gathers the sums that this step needs.
//
// Every vector is a column of some `Columns` as tall as the matrix.
#pragma once

#include "kernels/factorization/columns.h"
#include "kernels/gemm.h"

namespace tenon::kernels::factorization {

/// The matrix `I - tau v v*`. The vector has zeros above the row `top`, and a one there.
template <class T>
struct Reflector {
  const T* vector;
  T tau;
  int64_t top;
};

/// What a step of the reduction to bidiagonal form does beside its reflection from the left.
template <class T>
struct RightSide {
  /// Beforehand, `w u*` is subtracted from the matrix.
  const T* w;
  const T* u;
  /// Afterwards, this gets the adjoint of the reflector's top row,
  T* row;
  /// and the product of the matrix and that is added to this.
  T* product;
};

template <class T>
struct Sweeps {
  /// Multiplies some columns by the reflector.
  void (*reflect)(Columns<T>& matrix, Range columns, Reflector<T> reflector);
  void (*reflect_both_sides)(Columns<T>& matrix, Range columns, Reflector<T> reflector,
                             RightSide<T> right);
  /// For the rows and columns of a Hermitian matrix from `first` on, subtracts `v w* + w v*`, and
  /// then adds the product of the matrix and `x` to `product`. A column is held from the start of
  /// the cache line that has its diagonal element.
  void (*update_hermitian)(Columns<T>& matrix, int64_t first, const T* v, const T* w, const T* x,
                           T* product);
};

/// Those for the best SIMD target.
template <class T>
Sweeps<T> sweeps();
template <>
Sweeps<double> sweeps();
template <>
Sweeps<std::complex<double>> sweeps();

}  // namespace tenon::kernels::factorization
