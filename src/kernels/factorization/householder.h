// Reductions of a matrix by Householder reflections. `T` is double or complex128. The signs are
// those of LAPACK and Eigen, and so of TensorFlow.
#pragma once

#include <vector>

#include "kernels/factorization/columns.h"
#include "kernels/factorization/sweeps.h"

namespace tenon::kernels::factorization {

/// A unitary matrix Q, held as the reflectors that together multiply by its adjoint.
template <class T>
class Reflectors {
 public:
  /// Reflector `k` leaves the rows above `k + shift` alone. Until it is set, it is the identity.
  Reflectors(int64_t height, int64_t count, int64_t shift)
      : vectors_(height, count), taus_(count), shift_(shift) {}

  Reflector<T> operator[](int64_t k) const { return {vectors_[k], taus_[k], k + shift_}; }

  /// Makes reflector `k` the one that clears `column` below its top row, and gives the element
  /// that it leaves there.
  double set(int64_t k, const T* column);

  /// Applies some reflectors in their order, or their adjoints in the opposite order.
  void apply(Range reflectors, bool as_adjoints, Columns<T>& matrix, Range columns,
             const Threads& threads) const;

  /// Replaces the matrix with Q times it. That takes less work if it `is_identity`.
  void multiply(Columns<T>& matrix, bool is_identity, const Threads& threads) const;

 private:
  Columns<T> vectors_;
  std::vector<T> taus_;
  int64_t shift_;
};

/// A real tridiagonal matrix that is symmetric, or a real upper bidiagonal one.
struct Diagonals {
  std::vector<double> main;
  /// As long as `main`, with a zero at the end.
  std::vector<double> beside;
};

/// Gives Q, and leaves R in the upper triangle of the matrix. The rest is spoilt.
template <class T>
Reflectors<T> triangularize(Columns<T>& matrix, const Threads& threads);

/// Gives the Q for which a Hermitian matrix is Q T Q*. The matrix is spoilt.
template <class T>
Reflectors<T> tridiagonalize(Columns<T>& matrix, Diagonals& tridiagonal);

/// Gives the Q and P for which a square matrix is Q B P*. The matrix is spoilt.
template <class T>
std::pair<Reflectors<T>, Reflectors<T>> bidiagonalize(Columns<T>& matrix, Diagonals& bidiagonal);

}  // namespace tenon::kernels::factorization
