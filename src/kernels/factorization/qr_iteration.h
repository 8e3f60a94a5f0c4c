// The implicit QR iteration with Wilkinson's shift, for tridiagonal and bidiagonal matrices. It is
// the fastest method for small ones, and for values without vectors.
#pragma once

#include <span>

#include "kernels/typed_gemm.h"

namespace tenon::kernels::factorization {

/// The plane rotation that takes `(x, y)` to `(length, 0)`.
struct Rotation {
  Rotation(double x, double y);

  void apply(double& x, double& y) const {
    const double old = x;
    x = cosine * old + sine * y;
    y = cosine * y - sine * old;
  }

  double length;
  double cosine = 1;
  double sine = 0;
};

/// As many orthonormal vectors as they are long, each a row. With a size of zero, none are wanted.
struct Basis {
  Strided<double> vectors = {nullptr, 0};
  int64_t size = 0;

  void rotate(int64_t first, int64_t second, Rotation rotation) const;
  /// A block on the diagonal.
  Basis block(int64_t first, int64_t count) const { return {vectors.from(first, first), count}; }
};

// These replace `main` with the values, in no order, and spoil `beside`. Each basis starts as the
// identity, and ends with a vector for each value. They return false if they do not converge.

bool iterate_tridiagonal(std::span<double> main, double* beside, Basis basis);

/// If `right` is larger than `main`, the matrix has one more column, which holds a last element of
/// `beside`. The last vector of `right` then spans the null space.
bool iterate_bidiagonal(std::span<double> main, double* beside, Basis left, Basis right);

}  // namespace tenon::kernels::factorization
