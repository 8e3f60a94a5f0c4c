#include "kernels/factorization/decompositions.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "kernels/factorization/divide_and_conquer.h"
#include "kernels/factorization/householder.h"

namespace tenon::kernels {
namespace {

using factorization::adjoint;
using factorization::Basis;
using factorization::Columns;
using factorization::Diagonals;
using factorization::Reflectors;

/// Calls `visit(row, column)` for each element, in an order that suits a transposition.
template <class Visit>
void for_each_element(int64_t height, int64_t width, const Visit& visit) {
  constexpr int64_t kBand = 8;
  for (int64_t top = 0; top < height && width > 0; top += kBand) {
    const int64_t bottom = std::min(height, top + kBand);
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t row = top; row < bottom; ++row) visit(row, column);
    }
  }
}

template <class T>
Columns<T> load(MatrixSpan<const T> from) {
  Columns<T> matrix(from.height, from.width);
  for_each_element(from.height, from.width,
                   [&](int64_t i, int64_t j) { matrix[j][i] = from.data[i * from.width + j]; });
  return matrix;
}

template <class T>
Columns<T> load_adjoint(MatrixSpan<const T> from) {
  Columns<T> matrix(from.width, from.height);
  for (int64_t i = 0; i < from.height; ++i) {
    for (int64_t j = 0; j < from.width; ++j) matrix[i][j] = adjoint(from.data[i * from.width + j]);
  }
  return matrix;
}

template <class T>
void store(const Columns<T>& matrix, MatrixSpan<T> to) {
  for_each_element(to.height, to.width,
                   [&](int64_t i, int64_t j) { to.data[i * to.width + j] = matrix[j][i]; });
}

/// Divides the matrix by a power of two near its largest element, so that squares stay in range,
/// and gives that power. Gives nothing if an element is not finite.
template <class T>
std::optional<double> normalize(Columns<T>& matrix) {
  const std::span parts(reinterpret_cast<double*>(matrix[0]),
                        reinterpret_cast<double*>(matrix[matrix.width()]));
  double largest = 0;
  for (const double part : parts) {
    if (std::abs(part) <= largest) continue;
    if (!std::isfinite(part)) return std::nullopt;
    largest = std::abs(part);
  }
  // Neither the power nor its inverse is denormal.
  constexpr int kMostExponent = 1022;
  const int exponent =
      largest == 0 ? 0 : std::clamp(std::ilogb(largest), -kMostExponent, kMostExponent);
  const double inverse = std::scalbn(1.0, -exponent);
  for (double& part : parts) part *= inverse;
  return 1 / inverse;
}

/// The vectors of a tridiagonal or bidiagonal matrix, if they are wanted.
class RealVectors {
 public:
  RealVectors(int64_t size, bool are_wanted)
      : columns_(Columns<double>::identity(are_wanted ? size : 0, are_wanted ? size : 0)) {}

  Basis basis() { return {columns_.as_rows(), columns_.width()}; }

  /// `q` times the vectors, which are taken in `order`.
  template <class T>
  Columns<T> transformed(const Reflectors<T>& q, const std::vector<int64_t>& order,
                         const Threads& threads) const {
    const int64_t size = columns_.width();
    Columns<T> result(size, size);
    for (int64_t j = 0; j < size; ++j) std::copy_n(columns_[order[j]], size, result[j]);
    q.multiply(result, false, threads);
    return result;
  }

 private:
  Columns<double> columns_;
};

/// Writes the values times `scale` in order, and gives the position that each had.
template <class T>
std::vector<int64_t> store_sorted(const std::vector<double>& values, double scale, bool descends,
                                  T* to) {
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](int64_t i) { return std::pair(descends ? -values[i] : values[i], i); });
  for (const int64_t i : order) *to++ = values[i] * scale;
  return order;
}

template <class T>
void store_identity(MatrixSpan<T> to) {
  store(Columns<T>::identity(to.height, to.width), to);
}

}  // namespace

template <class T>
bool factorize_qr(MatrixSpan<const T> matrix, MatrixSpan<T> q, MatrixSpan<T> r,
                  const Threads& threads) {
  Columns<T> scaled = load(matrix);
  const std::optional<double> scale = normalize(scaled);
  if (!scale) return false;
  const Reflectors<T> reflectors = triangularize(scaled, threads);
  for_each_element(r.height, r.width, [&](int64_t i, int64_t j) {
    r.data[i * r.width + j] = i <= j ? scaled[j][i] * *scale : T{};
  });
  Columns<T> unitary = Columns<T>::identity(q.height, q.width);
  reflectors.multiply(unitary, true, threads);
  store(unitary, q);
  return true;
}

// A wide matrix is taken as its adjoint, and a tall one is first reduced to its square R.
template <class T>
bool factorize_svd(MatrixSpan<const T> matrix, T* values, MatrixSpan<T> u, MatrixSpan<T> v,
                   const Threads& threads) {
  const int64_t size = std::min(matrix.height, matrix.width);
  if (size == 0) {
    store_identity(u);
    store_identity(v);
    return true;
  }
  const bool is_wide = matrix.width > matrix.height;
  if (is_wide) std::swap(u, v);
  Columns<T> scaled = is_wide ? load_adjoint(matrix) : load(matrix);
  const std::optional<double> scale = normalize(scaled);
  if (!scale) return false;
  std::optional<Reflectors<T>> to_square;
  if (scaled.height() > size) {
    to_square = triangularize(scaled, threads);
    Columns<T> square(size, size);
    for (int64_t j = 0; j < size; ++j) std::copy_n(scaled[j], j + 1, square[j]);
    scaled = std::move(square);
  }

  Diagonals bidiagonal;
  const auto [q, p] = bidiagonalize(scaled, bidiagonal);
  const bool has_vectors = u.data != nullptr;
  RealVectors left(size, has_vectors);
  RealVectors right(size, has_vectors);
  if (!solve_bidiagonal(bidiagonal.main, bidiagonal.beside.data(), left.basis(), right.basis(),
                        threads)) {
    return false;
  }
  const std::vector<int64_t> order = store_sorted(bidiagonal.main, *scale, true, values);
  if (!has_vectors) return true;

  store(right.transformed(p, order, threads), v);
  Columns<T> vectors = left.transformed(q, order, threads);
  if (to_square) {
    Columns<T> tall = Columns<T>::identity(u.height, u.width);
    for (int64_t j = 0; j < size; ++j) std::copy_n(vectors[j], size, tall[j]);
    to_square->multiply(tall, false, threads);
    vectors = std::move(tall);
  }
  store(vectors, u);
  return true;
}

template <class T>
bool factorize_self_adjoint(MatrixSpan<const T> matrix, T* values, MatrixSpan<T> vectors,
                            const Threads& threads) {
  const int64_t size = matrix.height;
  if (size == 0) return true;
  Columns<T> scaled(size, size);
  for_each_element(size, size, [&](int64_t i, int64_t j) {
    if (i < j) return;
    const T element = i == j ? std::real(matrix.data[i * size + j]) : matrix.data[i * size + j];
    scaled[i][j] = adjoint(element);
    scaled[j][i] = element;
  });
  const std::optional<double> scale = normalize(scaled);
  if (!scale) return false;

  Diagonals tridiagonal;
  const Reflectors<T> q = tridiagonalize(scaled, tridiagonal);
  RealVectors found(size, vectors.data != nullptr);
  if (!solve_tridiagonal(tridiagonal.main, tridiagonal.beside.data(), found.basis(), threads)) {
    return false;
  }
  const std::vector<int64_t> order = store_sorted(tridiagonal.main, *scale, false, values);
  if (vectors.data != nullptr) store(found.transformed(q, order, threads), vectors);
  return true;
}

using Real = double;
using Complex = std::complex<double>;
template bool factorize_qr(MatrixSpan<const Real>, MatrixSpan<Real>, MatrixSpan<Real>,
                           const Threads&);
template bool factorize_qr(MatrixSpan<const Complex>, MatrixSpan<Complex>, MatrixSpan<Complex>,
                           const Threads&);
template bool factorize_svd(MatrixSpan<const Real>, Real*, MatrixSpan<Real>, MatrixSpan<Real>,
                            const Threads&);
template bool factorize_svd(MatrixSpan<const Complex>, Complex*, MatrixSpan<Complex>,
                            MatrixSpan<Complex>, const Threads&);
template bool factorize_self_adjoint(MatrixSpan<const Real>, Real*, MatrixSpan<Real>,
                                     const Threads&);
template bool factorize_self_adjoint(MatrixSpan<const Complex>, Complex*, MatrixSpan<Complex>,
                                     const Threads&);

}  // namespace tenon::kernels
