// Ops that subtract a matrix's rows from each other. They compute in double precision.
#include <algorithm>
#include <cmath>

#include "kernels/broadcast.h"
#include "ops/family.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/product_shape.h"
#include "ops/math/scalars.h"

namespace tenon::core {
namespace {

template <class T>
void subtract_multiple(T factor, const T* row, T* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) from[i] -= factor * row[i];
}

struct Triangle {
  int64_t size;
  bool is_lower;
  bool is_adjoint;
};

/// Replaces a right-hand side with the solution. As in TensorFlow, a zero pivot is no error.
template <class T>
void substitute(const Triangle& triangle, const T* matrix, T* right, int64_t columns) {
  const int64_t size = triangle.size;
  const auto row_at = [&](int64_t step) {
    return triangle.is_lower != triangle.is_adjoint ? step : size - 1 - step;
  };
  const auto entry = [&](int64_t i, int64_t j) {
    return triangle.is_adjoint ? conjugate(matrix[j * size + i]) : matrix[i * size + j];
  };
  for (int64_t step = 0; step < size; ++step) {
    const int64_t i = row_at(step);
    T* row = right + i * columns;
    for (int64_t solved = 0; solved < step; ++solved) {
      subtract_multiple(entry(i, row_at(solved)), right + row_at(solved) * columns, row, columns);
    }
    const T pivot = entry(i, i);
    for (int64_t j = 0; j < columns; ++j) row[j] /= pivot;
  }
}

void infer_triangular_solve(Infer& op) {
  op.set_output(0, product_shape(square_shape(op.shape(0)), op.shape(1), {}, Batches::kBroadcast));
}

void run_triangular_solve(Run& op) {
  const Shape& shape = op.output_shape(0);
  const Shape batch = batch_of(shape);
  const Triangle triangle{shape[-2], op.attr<bool>("lower"), op.attr<bool>("adjoint")};
  const DType wide = double_precision(op.dtype(0));
  const Tensor matrices = cast(op.input(0), wide);
  const Tensor rights = cast(op.input(1), wide);
  const kernels::Broadcast which_matrix(batch_of(op.shape(0)), batch, 1);
  const kernels::Broadcast which_right(batch_of(op.shape(1)), batch, 1);
  const int64_t count = shape[-2] * shape[-1];
  Tensor results = op.temporary(wide, shape);
  visit_types<double, complex128>(results.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < batch.element_count(); ++i) {
      copy_elements(rights, which_right.index(i) * count, results, i * count, count);
      substitute(triangle, matrices.data<T>() + which_matrix.index(i) * shape[-2] * shape[-2],
                 results.data<T>() + i * count, shape[-1]);
    }
  });
  convert_elements(results, op.output(0));
}

constexpr OpDef kTriangularSolve{
    .schema =
        "MatrixTriangularSolve(matrix: T, rhs: T) -> (output: T) "
        "where lower: bool = true, adjoint: bool = false, T: inexact",
    .infer = infer_triangular_solve,
    .run = run_triangular_solve,
};

template <class T>
T sign_of(T x) {
  if constexpr (!kIsComplex<T>) {
    if (std::isinf(x)) return std::copysign(1.0, x);
  }
  return x == T(0) ? x : x / std::abs(x);
}

/// The determinant's sign and the logarithm of its magnitude. The matrix is overwritten.
template <class T>
std::pair<T, double> log_determinant(T* matrix, int64_t size) {
  T sign = 1;
  double logarithm = 0;
  for (int64_t k = 0; k < size; ++k) {
    const auto row = [&](int64_t i) { return matrix + i * size + k; };
    int64_t largest = k;
    for (int64_t i = k + 1; i < size; ++i) {
      if (std::abs(*row(i)) > std::abs(*row(largest))) largest = i;
    }
    if (largest != k) {
      std::swap_ranges(row(k), row(k) + size - k, row(largest));
      sign = -sign;
    }
    const T pivot = *row(k);
    sign *= sign_of(pivot);
    logarithm += std::log(std::abs(pivot));
    for (int64_t i = k + 1; i < size && pivot != T(0); ++i) {
      subtract_multiple(*row(i) / pivot, row(k), row(i), size - k);
    }
  }
  return {sign, logarithm};
}

void infer_log_determinant(Infer& op) {
  for (const int output : {0, 1}) op.set_output(output, batch_of(square_shape(op.shape(0))));
}

void run_log_determinant(Run& op) {
  const int64_t size = op.shape(0)[-1];
  const DType wide = double_precision(op.dtype(0));
  Tensor matrices = op.temporary(wide, op.shape(0));
  Tensor signs = op.temporary(wide, op.output_shape(0));
  Tensor logarithms = op.temporary(DType::kFloat64, op.output_shape(1));
  convert_elements(op.input(0), matrices);
  visit_types<double, complex128>(matrices.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < signs.size(); ++i) {
      std::tie(signs.data<T>()[i], logarithms.data<double>()[i]) =
          log_determinant(matrices.data<T>() + i * size * size, size);
    }
  });
  convert_elements(signs, op.output(0));
  convert_elements(logarithms, op.output(1));
}

constexpr OpDef kLogDeterminant{
    .schema =
        "LogMatrixDeterminant(input: T) -> (sign: T, log_abs_determinant: T) where T: inexact",
    .infer = infer_log_determinant,
    .run = run_log_determinant,
};

}  // namespace

void register_elimination_ops(OpRegistry& registry) {
  registry.add({kTriangularSolve, kLogDeterminant});
}

}  // namespace tenon::core
