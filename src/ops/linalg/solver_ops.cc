// Ops that factorise square matrices. They compute in double precision, which keeps Eigen's
// instantiations to two.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <limits>

#include "ops/family.h"
#include "ops/linalg/matrices.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class T>
Dense<T> matrix_at(const Tensor& batch, int64_t index) {
  const int64_t rows = batch.shape()[-2];
  const int64_t columns = batch.shape()[-1];
  return Eigen::Map<const Dense<T>>(batch.data<T>() + index * rows * columns, rows, columns);
}

/// Fills the output with `Solver::solve(op, matrix, right)` for each matrix of input 0. `right` is
/// the matching one of input 1, or empty.
template <class Solver>
void run_solver(Run& op) {
  const DType wide = double_precision(op.dtype(0));
  const Tensor matrices = cast(op.input(0), wide);
  const Tensor rights = op.input_count() > 1 ? cast(op.input(1), wide) : Tensor();
  Tensor results = op.temporary(wide, op.output_shape(0));
  const int64_t count = batch_of(matrices.shape()).element_count();
  const auto size = static_cast<double>(matrices.shape()[-1]);
  visit_types<double, complex128>(wide, [&]<class T>() {
    op.threads().for_ranges(count, 500 + size * size * size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Dense<T> result =
            Solver::solve(op, matrix_at<T>(matrices, i),
                          rights.is_valid() ? matrix_at<T>(rights, i) : Dense<T>());
        std::copy_n(result.data(), result.size(), results.data<T>() + i * result.size());
      }
    });
  });
  convert_elements(results, op.output(0));
}

struct Solve {
  template <class T>
  static Dense<T> solve(const OpContext& op, Dense<T> matrix, const Dense<T>& right) {
    if (op.attr<bool>("adjoint")) matrix = Dense<T>(matrix.adjoint());
    const Eigen::PartialPivLU<Dense<T>> factors(matrix);
    for (int64_t i = 0; i < matrix.rows(); ++i) {
      require(factors.matrixLU()(i, i) != T(0), "the matrix is not invertible");
    }
    return factors.solve(right);
  }
};

struct Invert {
  template <class T>
  static Dense<T> solve(const OpContext& op, const Dense<T>& matrix, const Dense<T>& /*right*/) {
    return Solve::solve<T>(op, matrix, Dense<T>::Identity(matrix.rows(), matrix.rows()));
  }
};

struct Determinant {
  template <class T>
  static Dense<T> solve(const OpContext& /*op*/, const Dense<T>& matrix,
                        const Dense<T>& /*right*/) {
    const T value = matrix.size() == 0 ? T(1) : Eigen::PartialPivLU<Dense<T>>(matrix).determinant();
    return Dense<T>::Constant(1, 1, value);
  }
};

struct Cholesky {
  /// As in TensorFlow, a matrix that is not positive definite gives NaN and no error.
  template <class T>
  static Dense<T> solve(const OpContext& /*op*/, const Dense<T>& matrix,
                        const Dense<T>& /*right*/) {
    const Eigen::LLT<Dense<T>> factors(matrix);
    Dense<T> lower = factors.matrixLLT();
    if (factors.info() != Eigen::Success) lower.fill(std::numeric_limits<double>::quiet_NaN());
    lower.template triangularView<Eigen::StrictlyUpper>().setZero();
    return lower;
  }
};

void infer_square(Infer& op) { op.set_output(0, square_shape(op.shape(0))); }

void infer_determinant(Infer& op) { op.set_output(0, batch_of(square_shape(op.shape(0)))); }

void infer_solve(Infer& op) {
  const Shape& right = with_rank_at_least(op.shape(1), 2, "the right-hand side");
  const Shape rows = merge(subshape(square_shape(op.shape(0)), 0, -1), subshape(right, 0, -1),
                           "the batch and row dimensions of the two sides");
  op.set_output(0, concat(rows, {right[-1]}));
}

void vjp_inverse(Vjp& op) {
  const Value& y = op.output(0);
  const bool adjoint = op.attr<bool>("adjoint");
  const Value right = matmul(op.cotangent(0), y, {.transpose_a = adjoint, .transpose_b = !adjoint});
  op.set_gradient(0, -matmul(y, right, {.transpose_a = !adjoint}));
}

void vjp_solve(Vjp& op) {
  const Value& y = op.output(0);
  const bool adjoint = op.attr<bool>("adjoint");
  const Value of_right =
      emit("MatrixSolve", {op.input(0), op.cotangent(0)}, {{"adjoint", !adjoint}});
  op.set_gradient(0, [&] {
    return -matmul(adjoint ? y : of_right, adjoint ? of_right : y, {.transpose_b = true});
  });
  op.set_gradient(1, of_right);
}

/// As in TensorFlow, the matrix must be invertible.
void vjp_determinant(Vjp& op) {
  const Value scale = expand_dims(expand_dims(op.cotangent(0) * op.output(0), -1), -1);
  op.set_gradient(0, scale * emit("MatrixInverse", {op.input(0)}, {{"adjoint", true}}));
}

/// The input is taken to be symmetric, and so its gradient is.
void vjp_cholesky(Vjp& op) {
  const Value& lower = op.output(0);
  const Value product = matmul(lower, op.cotangent(0), {.transpose_a = true});
  const Value halved = emit("MatrixSetDiag", {product, emit("MatrixDiagPart", {product}) * 0.5});
  const Value inverse = emit("MatrixInverse", {lower});
  const Value right = matmul(emit("MatrixBandPart", {halved, -1, 0}), inverse);
  op.set_gradient(0, 0.5 * (matmul(inverse, right, {.transpose_a = true}) +
                            matmul(right, inverse, {.transpose_a = true})));
}

}  // namespace

void register_solver_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "MatrixInverse(input: T) -> (output: T) where adjoint: bool = false, T: inexact",
       .infer = infer_square,
       .run = run_solver<Invert>,
       .vjp = vjp_inverse},
      {.schema = "MatrixSolve(matrix: T, rhs: T) -> (output: T) "
                 "where adjoint: bool = false, T: inexact",
       .infer = infer_solve,
       .run = run_solver<Solve>,
       .vjp = vjp_solve},
      {.schema = "MatrixDeterminant(input: T) -> (output: T) where T: inexact",
       .infer = infer_determinant,
       .run = run_solver<Determinant>,
       .vjp = vjp_determinant},
      {.schema = "Cholesky(input: T) -> (output: T) where T: inexact",
       .infer = infer_square,
       .run = run_solver<Cholesky>,
       .vjp = vjp_cholesky},
  });
}

}  // namespace tenon::core
