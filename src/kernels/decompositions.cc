#include "kernels/decompositions.h"

#include <Eigen/Eigenvalues>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>
#include <cmath>
#include <complex>
#include <optional>

namespace tenon::kernels {
namespace {

// All of Eigen's work is done on this one type, since each further one is slow to compile.
template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

template <class T>
Matrix<T> load(MatrixSpan<const T> matrix) {
  return Eigen::Map<const Matrix<T>>(matrix.data, matrix.width, matrix.height).transpose();
}

template <class T>
void store(const Matrix<T>& matrix, MatrixSpan<T> place) {
  Eigen::Map<Matrix<T>>(place.data, place.width, place.height) = matrix.transpose();
}

/// Divides the matrix by a power of two near its largest element, so that squares stay in range,
/// and gives that power. Gives nothing if an element is not finite.
template <class T>
std::optional<double> normalize(Matrix<T>& matrix) {
  double largest = 0;
  for (const T& element : matrix.reshaped()) {
    if (!std::isfinite(std::abs(element))) return std::nullopt;
    largest = std::max(largest, std::abs(element));
  }
  const double scale = largest == 0 ? 1 : std::scalbn(1.0, std::ilogb(largest));
  for (T& element : matrix.reshaped()) element /= scale;
  return scale;
}

/// The factors Q and R of a matrix, which may be empty.
template <class T>
class Householder {
 public:
  explicit Householder(const Matrix<T>& matrix) : factors_(matrix) {}

  Matrix<T> r(int64_t height) const {
    return factors_.matrixQR().topRows(height).template triangularView<Eigen::Upper>();
  }

  Matrix<T> q_times(Matrix<T> matrix) const {
    Eigen::VectorX<T> workspace(matrix.cols());
    for (Eigen::Index k = factors_.hCoeffs().size() - 1; k >= 0; --k) {
      const Eigen::Index length = matrix.rows() - k;
      matrix.bottomRows(length).applyHouseholderOnTheLeft(
          factors_.matrixQR().col(k).tail(length - 1), Eigen::numext::conj(factors_.hCoeffs()[k]),
          workspace.data());
    }
    return matrix;
  }

 private:
  Eigen::HouseholderQR<Matrix<T>> factors_;
};

}  // namespace

template <class T>
bool factorize_qr(MatrixSpan<const T> matrix, MatrixSpan<T> q, MatrixSpan<T> r) {
  Matrix<T> scaled = load(matrix);
  const std::optional<double> scale = normalize(scaled);
  if (!scale) return false;
  const Householder<T> factors(scaled);
  store(factors.q_times(Matrix<T>::Identity(q.height, q.width)), q);
  store<T>(factors.r(r.height) * *scale, r);
  return true;
}

// Eigen's methods take the square R of a tall matrix. Divide and conquer is by far the faster on a
// large one, but takes so long to compile that complex matrices are left to Jacobi's method.
template <class T>
using SquareSvd = std::conditional_t<std::is_same_v<T, double>, Eigen::BDCSVD<Matrix<T>>,
                                     Eigen::JacobiSVD<Matrix<T>, Eigen::NoQRPreconditioner>>;

template <class T>
bool factorize_svd(MatrixSpan<const T> matrix, T* values, MatrixSpan<T> u, MatrixSpan<T> v) {
  Matrix<T> tall = load(matrix);
  if (matrix.width > matrix.height) {
    tall = Matrix<T>(tall.adjoint());
    std::swap(u, v);
  }
  const std::optional<double> scale = normalize(tall);
  if (!scale) return false;
  const Eigen::Index count = tall.cols();
  const Householder<T> factors(tall);
  Matrix<T> left = Matrix<T>::Identity(u.height, u.width);
  if (count > 0) {
    const SquareSvd<T> svd(factors.r(count),
                           u.data != nullptr ? Eigen::ComputeFullU | Eigen::ComputeFullV : 0);
    for (Eigen::Index i = 0; i < count; ++i) values[i] = *scale * svd.singularValues()[i];
    if (u.data == nullptr) return true;
    left.topLeftCorner(count, count) = svd.matrixU();
    store(svd.matrixV(), v);
  }
  store(factors.q_times(std::move(left)), u);
  return true;
}

template <class T>
bool factorize_self_adjoint(MatrixSpan<const T> matrix, T* values, MatrixSpan<T> vectors) {
  if (matrix.height == 0) return true;
  Matrix<T> lower = load(matrix).template triangularView<Eigen::Lower>();
  for (T& element : lower.diagonal()) element = std::real(element);
  const std::optional<double> scale = normalize(lower);
  if (!scale) return false;
  const Eigen::SelfAdjointEigenSolver<Matrix<T>> solver(
      lower, vectors.data != nullptr ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return false;
  for (Eigen::Index i = 0; i < matrix.height; ++i) values[i] = *scale * solver.eigenvalues()[i];
  if (vectors.data != nullptr) store(solver.eigenvectors(), vectors);
  return true;
}

using Real = double;
using Complex = std::complex<double>;
template bool factorize_qr(MatrixSpan<const Real>, MatrixSpan<Real>, MatrixSpan<Real>);
template bool factorize_qr(MatrixSpan<const Complex>, MatrixSpan<Complex>, MatrixSpan<Complex>);
template bool factorize_svd(MatrixSpan<const Real>, Real*, MatrixSpan<Real>, MatrixSpan<Real>);
template bool factorize_svd(MatrixSpan<const Complex>, Complex*, MatrixSpan<Complex>,
                            MatrixSpan<Complex>);
template bool factorize_self_adjoint(MatrixSpan<const Real>, Real*, MatrixSpan<Real>);
template bool factorize_self_adjoint(MatrixSpan<const Complex>, Complex*, MatrixSpan<Complex>);

}  // namespace tenon::kernels
