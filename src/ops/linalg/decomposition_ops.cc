// QR by Householder reflections; singular values and eigenvalues by Jacobi rotations. They compute
// in double precision.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ops/family.h"
#include "ops/linalg/matrices.h"
#include "ops/math/scalars.h"

namespace tenon::core {
namespace {

/// A matrix that is stored by columns, which is how both methods walk it.
template <class T>
struct Columns {
  int64_t height;
  int64_t width;
  Tensor elements = Tensor(kDTypeOf<T>, {width, height});

  T* operator[](int64_t column) { return storage<T>(elements) + column * height; }
  const T* operator[](int64_t column) const { return storage<T>(elements) + column * height; }
};

template <class T>
Columns<T> tabulate(int64_t height, int64_t width, FunctionRef<T(int64_t, int64_t)> element) {
  Columns<T> matrix{height, width};
  for (int64_t column = 0; column < width; ++column) {
    for (int64_t row = 0; row < height; ++row) matrix[column][row] = element(row, column);
  }
  return matrix;
}

template <class T>
Columns<T> identity(int64_t height, int64_t width) {
  return tabulate<T>(height, width, [](int64_t i, int64_t j) { return T(i == j ? 1 : 0); });
}

template <class T>
Columns<T> permuted(const Columns<T>& matrix, const Ints& order) {
  return tabulate<T>(matrix.height, matrix.width,
                     [&](int64_t i, int64_t j) { return matrix[order[j]][i]; });
}

/// The positions of the keys, from the least to the greatest.
Ints ascending_order(const std::vector<double>& keys) {
  Ints order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i]; });
  return order;
}

/// Conjugates `a`.
template <class T>
T dot(const T* a, const T* b, int64_t count) {
  T sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += conjugate(a[i]) * b[i];
  return sum;
}

template <class T>
double squared_length(const T* vector, int64_t count) {
  return std::real(dot(vector, vector, count));
}

/// Divides the matrix by a power of two near its largest element, so that squares stay in range,
/// and gives that power. Gives NaN if an element is not finite.
template <class T>
double normalize(Columns<T>& matrix) {
  double largest = 0;
  for (const T& element : matrix.elements.template values<T>()) {
    if (!std::isfinite(std::abs(element))) return std::numeric_limits<double>::quiet_NaN();
    largest = std::max(largest, std::abs(element));
  }
  const double scale = largest == 0 ? 1 : std::scalbn(1.0, std::ilogb(largest));
  for (T& element : matrix.elements.template values<T>()) element /= scale;
  return scale;
}

/// Applies `1 - factor * mirror * mirror^H` to the block whose corner is at (`corner`, `corner`).
template <class T>
void reflect(const T* mirror, T factor, int64_t corner, Columns<T>& matrix) {
  const int64_t length = matrix.height - corner;
  for (int64_t j = corner; j < matrix.width; ++j) {
    T* column = matrix[j] + corner;
    const T weight = factor * dot(mirror, column, length);
    for (int64_t i = 0; i < length; ++i) column[i] -= weight * mirror[i];
  }
}

/// Turns the matrix into R, with LAPACK's signs, and gives the first `width` columns of Q.
template <class T>
Columns<T> triangularize(Columns<T>& matrix, int64_t width) {
  constexpr double kTiny = std::numeric_limits<double>::min();
  const int64_t steps = std::min(matrix.height, matrix.width);
  Columns<T> mirrors{matrix.height, steps};
  std::vector<T> factors(steps);
  for (int64_t k = 0; k < steps; ++k) {
    T* column = matrix[k] + k;
    const int64_t length = matrix.height - k;
    const double tail = squared_length(column + 1, length - 1);
    double diagonal = std::real(column[0]);
    if (!(tail <= kTiny && std::norm(std::imag(column[0])) <= kTiny)) {
      diagonal = std::sqrt(std::norm(column[0]) + tail) * (diagonal >= 0 ? -1 : 1);
      mirrors[k][0] = 1;
      for (int64_t i = 1; i < length; ++i) mirrors[k][i] = column[i] / (column[0] - diagonal);
      factors[k] = (diagonal - column[0]) / diagonal;
      reflect(mirrors[k], conjugate(factors[k]), k, matrix);
    }
    std::fill_n(column, length, T(0));
    column[0] = diagonal;
  }
  Columns<T> q = identity<T>(matrix.height, width);
  for (int64_t k = steps - 1; k >= 0; --k) reflect(mirrors[k], factors[k], k, q);
  return q;
}

template <class T>
void rotate(Columns<T>& matrix, int64_t p, int64_t q, double cosine, T sine) {
  T* left = matrix[p];
  T* right = matrix[q];
  for (int64_t i = 0; i < matrix.height; ++i) {
    const T old = left[i];
    left[i] = cosine * old - conjugate(sine) * right[i];
    right[i] = sine * old + cosine * right[i];
  }
}

/// Rotates pairs of a normalised matrix's columns until all are orthogonal, and gives the product
/// of the rotations.
template <class T>
Columns<T> orthogonalize(Columns<T>& matrix) {
  constexpr int kMostSweeps = 60;  // Convergence is quadratic, and takes about ten.
  const int64_t height = matrix.height;
  const double tolerance = std::numeric_limits<double>::epsilon() * std::sqrt(height);
  Columns<T> rotations = identity<T>(matrix.width, matrix.width);
  bool has_rotated = true;
  for (int sweep = 0; sweep < kMostSweeps && std::exchange(has_rotated, false); ++sweep) {
    for (int64_t p = 0; p < matrix.width; ++p) {
      for (int64_t q = p + 1; q < matrix.width; ++q) {
        const double a = squared_length(matrix[p], height);
        const double b = squared_length(matrix[q], height);
        const T overlap = dot(matrix[p], matrix[q], height);
        const double size = std::abs(overlap);
        if (a * b == 0 || size <= tolerance * std::sqrt(a * b)) continue;
        const double ratio = (b - a) / (2 * size);
        const double tangent = std::copysign(1 / (std::abs(ratio) + std::hypot(1, ratio)), ratio);
        const double cosine = 1 / std::hypot(1, tangent);
        const T sine = cosine * tangent * (overlap / size);
        rotate(matrix, p, q, cosine, sine);
        rotate(rotations, p, q, cosine, sine);
        has_rotated = true;
      }
    }
  }
  return rotations;
}

/// The outputs for one matrix, of which a vector is a row. None means NaN throughout.
template <class T>
using Factors = std::vector<Columns<T>>;

struct Qr {
  template <class T>
  static Factors<T> factorize(const Run& op, Columns<T> matrix) {
    const int64_t width = op.output_shape(0)[-1];
    const double scale = normalize(matrix);
    if (std::isnan(scale)) return {};
    const Columns<T> q = triangularize(matrix, width);
    return {q, tabulate<T>(width, matrix.width,
                           [&](int64_t i, int64_t j) { return matrix[j][i] * scale; })};
  }
};

struct Svd {
  template <class T>
  static Factors<T> factorize(const Run& op, Columns<T> matrix) {
    const bool is_wide = matrix.width > matrix.height;
    if (is_wide) {
      matrix = tabulate<T>(matrix.width, matrix.height,
                           [&](int64_t i, int64_t j) { return conjugate(matrix[i][j]); });
    }
    const double scale = normalize(matrix);
    if (std::isnan(scale)) return {};
    const Columns<T> rotations = orthogonalize(matrix);
    std::vector<double> keys(matrix.width);
    for (int64_t j = 0; j < matrix.width; ++j) keys[j] = -squared_length(matrix[j], matrix.height);
    const Ints order = ascending_order(keys);
    const Columns<T> values = tabulate<T>(
        1, matrix.width, [&](int64_t, int64_t j) { return T(scale * std::sqrt(-keys[order[j]])); });
    if (!op.attr<bool>("compute_uv")) return {values};

    // The columns are multiples of U's. QR also finds those for which the multiple is zero.
    matrix = permuted(matrix, order);
    Columns<T> left = triangularize(matrix, op.output_shape(is_wide ? 2 : 1)[-1]);
    for (int64_t j = 0; j < matrix.width; ++j) {
      if (std::real(matrix[j][j]) >= 0) continue;
      std::transform(left[j], left[j] + left.height, left[j], std::negate());
    }
    const Columns<T> right = permuted(rotations, order);
    return {values, is_wide ? right : left, is_wide ? left : right};
  }
};

struct SelfAdjointEig {
  /// Only the lower triangle is read.
  template <class T>
  static Factors<T> factorize(const Run& /*op*/, const Columns<T>& lower) {
    const int64_t size = lower.width;
    Columns<T> matrix = tabulate<T>(size, size, [&](int64_t i, int64_t j) {
      return i == j ? T(std::real(lower[j][i])) : i > j ? lower[j][i] : conjugate(lower[i][j]);
    });
    const double scale = normalize(matrix);
    require(!std::isnan(scale), "the matrix has an element that is not finite");

    // With no eigenvalue below zero, the singular vectors are the eigenvectors.
    const double shift = std::sqrt(squared_length(matrix[0], size * size));
    Columns<T> shifted = tabulate<T>(
        size, size, [&](int64_t i, int64_t j) { return matrix[j][i] + (i == j ? shift : 0); });
    const Columns<T> vectors = orthogonalize(shifted);
    std::vector<double> values(size);
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t i = 0; i < size; ++i) {
        values[j] += std::real(conjugate(vectors[j][i]) * dot(matrix[i], vectors[j], size));
      }
    }
    const Ints order = ascending_order(values);
    return {tabulate<T>(1, size, [&](int64_t, int64_t j) { return T(scale * values[order[j]]); }),
            permuted(vectors, order)};
  }
};

/// Puts the factors of one matrix in their places, by rows.
template <class T>
void store(const Factors<T>& factors, int64_t index, int64_t count, std::span<Tensor> results) {
  for (size_t output = 0; output < results.size(); ++output) {
    const int64_t size = results[output].size() / count;
    T* place = storage<T>(results[output]) + index * size;
    for (int64_t i = 0; i < size; ++i) {
      place[i] = factors.empty()
                     ? T(std::numeric_limits<double>::quiet_NaN())
                     : factors[output][i % factors[output].width][i / factors[output].width];
    }
  }
}

template <class Method>
void run_decomposition(Run& op) {
  const DType wide = double_precision(op.dtype(0));
  const Tensor matrices = cast(op.input(0), wide);
  const int64_t height = matrices.shape()[-2];
  const int64_t width = matrices.shape()[-1];
  const int64_t count = batch_of(matrices.shape()).element_count();
  std::vector<Tensor> results(op.output_count());
  for (int i = 0; i < op.output_count(); ++i) results[i] = op.temporary(wide, op.output_shape(i));
  const double cost = 500 + 10.0 * height * width * std::min(height, width);
  visit_types<double, complex128>(wide, [&]<class T>() {
    op.threads().for_ranges(count, cost, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const T* rows = storage<T>(matrices) + index * height * width;
        const auto element = [&](int64_t i, int64_t j) { return rows[i * width + j]; };
        store(Method::factorize(op, tabulate<T>(height, width, element)), index, count, results);
      }
    });
  });
  for (int i = 0; i < op.output_count(); ++i) convert_elements(results[i], op.output(i));
}

struct Sizes {
  explicit Sizes(const Infer& op)
      : batch(batch_of(with_rank_at_least(op.shape(0), 2, "the matrix"))),
        height(op.shape(0)[-2]),
        width(op.shape(0)[-1]),
        least(std::min(height, width)) {}

  Shape batch;
  int64_t height;
  int64_t width;
  int64_t least;  // Unknown if either is, since that is negative.
};

void infer_qr(Infer& op) {
  const Sizes sizes(op);
  const int64_t inner = op.attr<bool>("full_matrices") ? sizes.height : sizes.least;
  op.set_output(0, concat(sizes.batch, {sizes.height, inner}));
  op.set_output(1, concat(sizes.batch, {inner, sizes.width}));
}

void infer_svd(Infer& op) {
  const Sizes sizes(op);
  const auto vectors = [&](int64_t length) {
    if (!op.attr<bool>("compute_uv")) return Shape{0};
    return concat(sizes.batch, {length, op.attr<bool>("full_matrices") ? length : sizes.least});
  };
  op.set_output(0, concat(sizes.batch, {sizes.least}));
  op.set_output(1, vectors(sizes.height));
  op.set_output(2, vectors(sizes.width));
}

void infer_eigenvalues(Infer& op) {
  const Shape matrices = square_shape(op.shape(0));
  op.set_output(0, subshape(matrices, 0, -1));
  op.set_output(1, op.attr<bool>("compute_v") ? matrices : Shape{0});
}

}  // namespace

void register_decomposition_ops(OpRegistry& registry) {
  registry.add({
      {"Qr(input: T) -> (q: T, r: T) where full_matrices: bool = false, T: inexact", infer_qr,
       run_decomposition<Qr>},
      {"Svd(input: T) -> (s: T, u: T, v: T) "
       "where compute_uv: bool = true, full_matrices: bool = false, T: inexact",
       infer_svd, run_decomposition<Svd>},
      {"SelfAdjointEigV2(input: T) -> (e: T, v: T) where compute_v: bool = true, T: inexact",
       infer_eigenvalues, run_decomposition<SelfAdjointEig>},
  });
}

}  // namespace tenon::core
