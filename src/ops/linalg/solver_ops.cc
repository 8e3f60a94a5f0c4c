// Ops that factorise square matrices. They compute in double precision, which keeps Eigen's
// instantiations to two.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <limits>

#include "ops/family.h"

namespace tenon::core {
namespace {

template <class T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// A batch of square matrices, with all that its last two dimensions say of each other.
Shape square_shape(const Shape& given) {
  Shape shape = with_rank_at_least(given, 2, "the matrix");
  const int64_t size = merge_dims(shape[-2], shape[-1], "the numbers of rows and columns");
  shape.set(-2, size);
  shape.set(-1, size);
  return shape;
}

template <class T>
Matrix<T> matrix_at(const Tensor& batch, int64_t index) {
  const int64_t rows = batch.shape()[-2];
  const int64_t columns = batch.shape()[-1];
  return Eigen::Map<const Matrix<T>>(batch.data<T>() + index * rows * columns, rows, columns);
}

/// Fills the output with `Solver::solve(op, matrix, right)` for each matrix of input 0. `right` is
/// the matching one of input 1, or empty.
template <class Solver>
void run_solver(Run& op) {
  const DType wide = kComplex.contains(op.dtype(0)) ? DType::kComplex128 : DType::kFloat64;
  const Tensor matrices = cast(op.input(0), wide);
  const Tensor rights = op.input_count() > 1 ? cast(op.input(1), wide) : Tensor();
  Tensor results = op.temporary(wide, op.output_shape(0));
  const int64_t count = subshape(matrices.shape(), 0, -2).element_count();
  const auto size = static_cast<double>(matrices.shape()[-1]);
  visit_types<double, complex128>(wide, [&]<class T>() {
    op.threads().for_ranges(count, 500 + size * size * size, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const Matrix<T> result =
            Solver::solve(op, matrix_at<T>(matrices, i),
                          rights.is_valid() ? matrix_at<T>(rights, i) : Matrix<T>());
        std::copy_n(result.data(), result.size(), results.data<T>() + i * result.size());
      }
    });
  });
  convert_elements(results, op.output(0));
}

struct Solve {
  template <class T>
  static Matrix<T> solve(const OpContext& op, Matrix<T> matrix, const Matrix<T>& right) {
    if (op.attr<bool>("adjoint")) matrix = Matrix<T>(matrix.adjoint());
    const Eigen::PartialPivLU<Matrix<T>> factors(matrix);
    for (int64_t i = 0; i < matrix.rows(); ++i) {
      require(factors.matrixLU()(i, i) != T(0), "the matrix is not invertible");
    }
    return factors.solve(right);
  }
};

struct Invert {
  template <class T>
  static Matrix<T> solve(const OpContext& op, const Matrix<T>& matrix, const Matrix<T>& /*right*/) {
    return Solve::solve<T>(op, matrix, Matrix<T>::Identity(matrix.rows(), matrix.rows()));
  }
};

struct Determinant {
  template <class T>
  static Matrix<T> solve(const OpContext& /*op*/, const Matrix<T>& matrix,
                         const Matrix<T>& /*right*/) {
    const T value =
        matrix.size() == 0 ? T(1) : Eigen::PartialPivLU<Matrix<T>>(matrix).determinant();
    return Matrix<T>::Constant(1, 1, value);
  }
};

struct Cholesky {
  /// As in TensorFlow, a matrix that is not positive definite gives NaN and no error.
  template <class T>
  static Matrix<T> solve(const OpContext& /*op*/, const Matrix<T>& matrix,
                         const Matrix<T>& /*right*/) {
    const Eigen::LLT<Matrix<T>> factors(matrix);
    Matrix<T> lower = factors.matrixLLT();
    if (factors.info() != Eigen::Success) lower.fill(std::numeric_limits<double>::quiet_NaN());
    lower.template triangularView<Eigen::StrictlyUpper>().setZero();
    return lower;
  }
};

void infer_square(Infer& op) { op.set_output(0, square_shape(op.shape(0))); }

void infer_determinant(Infer& op) { op.set_output(0, subshape(square_shape(op.shape(0)), 0, -2)); }

void infer_solve(Infer& op) {
  const Shape& right = with_rank_at_least(op.shape(1), 2, "the right-hand side");
  const Shape rows = merge(subshape(square_shape(op.shape(0)), 0, -1), subshape(right, 0, -1),
                           "the batch and row dimensions of the two sides");
  op.set_output(0, concat(rows, {right[-1]}));
}

}  // namespace

void register_solver_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "MatrixInverse(input: T) -> (output: T) where adjoint: bool = false, T: inexact",
       .infer = infer_square,
       .run = run_solver<Invert>},
      {.schema = "MatrixSolve(matrix: T, rhs: T) -> (output: T) "
                 "where adjoint: bool = false, T: inexact",
       .infer = infer_solve,
       .run = run_solver<Solve>},
      {.schema = "MatrixDeterminant(input: T) -> (output: T) where T: inexact",
       .infer = infer_determinant,
       .run = run_solver<Determinant>},
      {.schema = "Cholesky(input: T) -> (output: T) where T: inexact",
       .infer = infer_square,
       .run = run_solver<Cholesky>},
  });
}

}  // namespace tenon::core
