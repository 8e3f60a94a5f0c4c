#include "kernels/special/eigenvalues.h"

#include <Eigen/Eigenvalues>

namespace tenon::kernels {

template <class T>
bool general_eigenvalues(const T* matrix, int64_t size, std::complex<double>* values,
                         std::complex<double>* vectors) {
  using Matrix = Eigen::MatrixX<T>;
  using Solver = std::conditional_t<std::is_same_v<T, double>, Eigen::EigenSolver<Matrix>,
                                    Eigen::ComplexEigenSolver<Matrix>>;
  Matrix columns(size, size);
  for (int64_t i = 0; i < size * size; ++i) {
    if (!std::isfinite(std::abs(matrix[i]))) return false;
    columns(i / size, i % size) = matrix[i];
  }
  const Solver solver(columns, vectors != nullptr);
  if (solver.info() != Eigen::Success) return false;
  for (int64_t i = 0; i < size; ++i) values[i] = solver.eigenvalues()[i];
  if (vectors == nullptr) return true;
  const Eigen::MatrixXcd& found = solver.eigenvectors();
  for (int64_t i = 0; i < size * size; ++i) vectors[i] = found(i / size, i % size);
  return true;
}

using Eigenvalue = std::complex<double>;
template bool general_eigenvalues(const double*, int64_t, Eigenvalue*, Eigenvalue*);
template bool general_eigenvalues(const Eigenvalue*, int64_t, Eigenvalue*, Eigenvalue*);

}  // namespace tenon::kernels
