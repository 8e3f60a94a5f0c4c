// Ops that factorise square matrices. They compute in double precision.
#include <algorithm>
#include <limits>
#include <utility>

#include "kernels/elimination.h"
#include "ops/family.h"
#include "ops/linalg/matrices.h"
#include "ops/math/scalars.h"
#include "ops/vjp.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// One matrix of a batch, which may be overwritten, and the place of its result.
template <class T>
struct Problem {
  kernels::Strided<T> matrix;
  int64_t size;
  bool is_adjoint;
  /// Starts as the right-hand side, if the op has one.
  std::span<T> result;
  std::span<int64_t> pivots;
  Threads threads;
};

/// Fills the output by calling `Solver::solve` for each matrix of input 0.
template <class Solver>
void run_solver(Run& op) {
  const DType wide = double_precision(op.dtype(0));
  Tensor matrices = op.temporary(wide, op.shape(0));
  Tensor results = op.temporary(wide, op.output_shape(0));
  convert_elements(op.input(0), matrices);
  if (op.input_count() > 1) convert_elements(op.input(1), results);
  const int64_t count = batch_of(matrices.shape()).element_count();
  const int64_t size = matrices.shape()[-1];
  const AttrValue* adjoint = op.node().find_attr("adjoint");
  const bool is_adjoint = adjoint != nullptr && adjoint->get<bool>();
  const Threads inner = count == 1 ? op.threads() : Threads(1);
  visit_types<double, complex128>(wide, [&]<class T>() {
    const double cycles = 100 + static_cast<double>(size * size) * static_cast<double>(size);
    const int64_t result_size = results.size() / count;
    (count == 1 ? Threads(1) : op.threads())
        .for_ranges(count, cycles, [&](int64_t begin, int64_t end) {
          Ints pivots(size);
          for (int64_t i = begin; i < end; ++i) {
            Solver::solve(Problem<T>{{matrices.data<T>() + i * size * size, size},
                                     size,
                                     is_adjoint,
                                     results.values<T>().subspan(i * result_size, result_size),
                                     pivots,
                                     inner});
          }
        });
  });
  convert_elements(results, op.output(0));
}

struct Solve {
  template <class T>
  static void solve(const Problem<T>& problem) {
    const auto& [matrix, size, is_adjoint, result, pivots, threads] = problem;
    for (int64_t i = 0; is_adjoint && i < size; ++i) {
      for (int64_t j = 0; j <= i; ++j) {
        matrix(i, j) = conjugate(std::exchange(matrix(j, i), conjugate(matrix(i, j))));
      }
    }
    kernels::factorize_lu(matrix, pivots, threads);
    const int64_t columns = std::ssize(result) / size;
    const kernels::Strided<T> right{result.data(), columns};
    for (int64_t k = 0; k < size; ++k) {
      require(matrix(k, k) != T(0), "the matrix is not invertible");
      if (pivots[k] != k)
        std::swap_ranges(&right(k, 0), &right(k, 0) + columns, &right(pivots[k], 0));
    }
    for (const auto triangle : {kernels::Triangle::kUnitLower, kernels::Triangle::kUpper}) {
      kernels::solve_triangular<T>(triangle, matrix, size, right, columns, threads);
    }
  }
};

struct Invert {
  template <class T>
  static void solve(const Problem<T>& problem) {
    std::ranges::fill(problem.result, T(0));
    for (int64_t i = 0; i < problem.size; ++i) problem.result[i * problem.size + i] = 1;
    Solve::solve(problem);
  }
};

struct Determinant {
  template <class T>
  static void solve(const Problem<T>& problem) {
    kernels::factorize_lu(problem.matrix, problem.pivots, problem.threads);
    T product = 1;
    for (int64_t k = 0; k < problem.size; ++k) {
      product *= problem.pivots[k] == k ? problem.matrix(k, k) : -problem.matrix(k, k);
    }
    problem.result[0] = product;
  }
};

struct Cholesky {
  /// As in TensorFlow, a matrix that is not positive definite gives NaN and no error.
  template <class T>
  static void solve(const Problem<T>& problem) {
    const int64_t size = problem.size;
    const bool has_factor = kernels::factorize_cholesky(problem.matrix, size, problem.threads);
    const T nan = std::numeric_limits<double>::quiet_NaN();
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j) {
        problem.result[i * size + j] = j > i ? T(0) : has_factor ? problem.matrix(i, j) : nan;
      }
    }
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
       .vjp = vjp_inverse,
       .vmap = vmap_all_inputs},
      {.schema = "MatrixSolve(matrix: T, rhs: T) -> (output: T) "
                 "where adjoint: bool = false, T: inexact",
       .infer = infer_solve,
       .run = run_solver<Solve>,
       .vjp = vjp_solve,
       .vmap = vmap_all_inputs},
      {.schema = "MatrixDeterminant(input: T) -> (output: T) where T: inexact",
       .infer = infer_determinant,
       .run = run_solver<Determinant>,
       .vjp = vjp_determinant,
       .vmap = vmap_all_inputs},
      {.schema = "Cholesky(input: T) -> (output: T) where T: inexact",
       .infer = infer_square,
       .run = run_solver<Cholesky>,
       .vjp = vjp_cholesky,
       .vmap = vmap_all_inputs},
  });
}

}  // namespace tenon::core
