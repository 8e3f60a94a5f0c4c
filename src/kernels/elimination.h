// Gaussian elimination on square matrices whose rows are contiguous. `T` is double or complex128.
//
// Each function halves its matrix again and again, so that nearly all the work is matrix products.
// Eigen's own are several times slower than those, since it is compiled for the oldest processors.
#pragma once

#include <span>

#include "kernels/typed_gemm.h"

namespace tenon::kernels {

enum class Triangle : uint8_t {
  kLower,
  kUpper,
  kUnitLower,  // The diagonal is not read, and counts as ones.
};

/// Replaces `right`, of `size` by `columns`, with the solution. `matrix` may have any strides. A
/// zero on the diagonal is no error.
template <class T>
void solve_triangular(Triangle triangle, Strided<const T> matrix, int64_t size, Strided<T> right,
                      int64_t columns, const Threads& threads);

/// Replaces the matrix with its factors L, below the diagonal, and U. Step `k` exchanged the rows
/// `k` and `pivots[k]`. A singular matrix gets a zero on the diagonal.
template <class T>
void factorize_lu(Strided<T> matrix, std::span<int64_t> pivots, const Threads& threads);

/// Reads the lower triangle, and replaces it with the factor. The upper one is spoilt. Returns
/// false if the matrix is not positive definite.
template <class T>
bool factorize_cholesky(Strided<T> matrix, int64_t size, const Threads& threads);

}  // namespace tenon::kernels
