// Ops that subtract a matrix's rows from each other. They compute in double precision.
#include <algorithm>
#include <cmath>

#include "kernels/broadcast.h"
#include "kernels/elimination.h"
#include "ops/family.h"
#include "ops/linalg/matrices.h"
#include "ops/linalg/product_shape.h"

namespace tenon::core {
namespace {

void infer_triangular_solve(Infer& op) {
  op.set_output(0, product_shape(square_shape(op.shape(0)), op.shape(1), {}, Batches::kBroadcast));
}

void run_triangular_solve(Run& op) {
  const Shape& shape = op.output_shape(0);
  const Shape batch = batch_of(shape);
  const int64_t size = shape[-2];
  const bool is_adjoint = op.attr<bool>("adjoint");
  const auto triangle =
      op.attr<bool>("lower") != is_adjoint ? kernels::Triangle::kLower : kernels::Triangle::kUpper;
  const DType wide = double_precision(op.dtype(0));
  Tensor matrices = op.temporary(wide, op.shape(0));
  convert_elements(op.input(0), matrices);
  if (is_adjoint && wide == DType::kComplex128) {
    for (complex128& element : matrices.values<complex128>()) element = std::conj(element);
  }
  const Tensor rights = cast(op.input(1), wide);
  const kernels::Broadcast which_matrix(batch_of(op.shape(0)), batch, 1);
  const kernels::Broadcast which_right(batch_of(op.shape(1)), batch, 1);
  const int64_t count = shape[-2] * shape[-1];
  Tensor results = op.temporary(wide, shape);
  visit_types<double, complex128>(results.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < batch.element_count(); ++i) {
      copy_elements(rights, which_right.index(i) * count, results, i * count, count);
      const kernels::Strided<const T> matrix{
          matrices.data<T>() + which_matrix.index(i) * size * size, size};
      kernels::solve_triangular<T>(triangle, is_adjoint ? matrix.transposed() : matrix, size,
                                   {results.data<T>() + i * count, shape[-1]}, shape[-1],
                                   op.threads());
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
std::pair<T, double> log_determinant(T* matrix, int64_t size, const Threads& threads) {
  Ints pivots(size);
  kernels::factorize_lu<T>({matrix, size}, pivots, threads);
  T sign = 1;
  double logarithm = 0;
  for (int64_t k = 0; k < size; ++k) {
    const T pivot = matrix[k * size + k];
    sign *= pivots[k] == k ? sign_of(pivot) : -sign_of(pivot);
    logarithm += std::log(std::abs(pivot));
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
          log_determinant(matrices.data<T>() + i * size * size, size, op.threads());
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
