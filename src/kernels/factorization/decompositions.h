// QR, singular values and eigenvalues of one matrix. `T` is double or complex128. A matrix with an
// element that is not finite has no factors, and the functions then return false.
//
// The methods are LAPACK's. Householder reflections bring the matrix to a triangular, tridiagonal
// or bidiagonal form. The last two are real, and are solved by divide and conquer.
#pragma once

#include "base/threads.h"

namespace tenon::kernels {

/// Elements that are stored by rows. For a result, null `data` means that it is not wanted.
template <class T>
struct MatrixSpan {
  T* data = nullptr;
  int64_t height = 0;
  int64_t width = 0;
};

/// The width of `q`, which is the height of `r`, is the matrix's height or its lesser side.
template <class T>
bool factorize_qr(MatrixSpan<const T> matrix, MatrixSpan<T> q, MatrixSpan<T> r,
                  const Threads& threads);

/// The values descend. Either both `u` and `v` are wanted, each square or as wide as there are
/// values, or neither is.
template <class T>
bool factorize_svd(MatrixSpan<const T> matrix, T* values, MatrixSpan<T> u, MatrixSpan<T> v,
                   const Threads& threads);

/// For a Hermitian matrix, of which only the lower triangle is read. The values ascend.
template <class T>
bool factorize_self_adjoint(MatrixSpan<const T> matrix, T* values, MatrixSpan<T> vectors,
                            const Threads& threads);

}  // namespace tenon::kernels
