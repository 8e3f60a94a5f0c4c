// LU, general eigenvalues, least squares, tridiagonal systems and cross products. They compute in
// double precision.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/polling.h"
#include "kernels/elimination.h"
#include "kernels/special/eigenvalues.h"
#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/linalg/matrices.h"
#include "ops/vjp.h"

namespace tenon::core {
namespace {

void infer_lu(Infer& op) {
  const Shape matrices = square_shape(op.shape(0));
  op.set_output(0, matrices);
  op.set_output(1, subshape(matrices, 0, -1));
}

void run_lu(Run& op) {
  const int64_t size = op.shape(0)[-1];
  Tensor factors = op.temporary(double_precision(op.dtype(0)), op.shape(0));
  Tensor orders = op.temporary(DType::kInt64, op.output_shape(1));
  convert_elements(op.input(0), factors);
  Ints pivots(size);
  visit_types<double, complex128>(factors.dtype(), [&]<class T>() {
    for (int64_t first = 0; first < orders.size(); first += size) {
      T* matrix = factors.data<T>() + first * size;
      int64_t* order = orders.data<int64_t>() + first;
      kernels::factorize_lu<T>({matrix, size}, pivots, op.threads());
      std::iota(order, order + size, 0);
      for (int64_t k = 0; k < size; ++k) {
        require(std::abs(matrix[k * size + k]) > 0, "the matrix is not invertible");
        std::swap(order[k], order[pivots[k]]);
      }
    }
  });
  convert_elements(factors, op.output(0));
  convert_elements(orders, op.output(1));
}

void infer_eig(Infer& op) {
  const Shape matrices = square_shape(op.shape(0));
  op.set_output(0, subshape(matrices, 0, -1));
  op.set_output(1, op.attr<bool>("compute_v") ? matrices : Shape());
}

void run_eig(Run& op) {
  const int64_t size = op.shape(0)[-1];
  const bool has_vectors = op.attr<bool>("compute_v");
  const Tensor matrices = cast(op.input(0), double_precision(op.dtype(0)));
  Tensor values = op.temporary(DType::kComplex128, op.output_shape(0));
  Tensor vectors(DType::kComplex128, op.output_shape(1));
  for (int64_t first = 0; first < values.size(); first += size) {
    poll_interruption(size * size * size);
    const bool has_converged = visit_types<double, complex128>(matrices.dtype(), [&]<class T>() {
      return kernels::general_eigenvalues(
          matrices.data<T>() + first * size, size, values.data<complex128>() + first,
          has_vectors ? vectors.data<complex128>() + first * size : nullptr);
    });
    require(has_converged,
            "the matrix has an element that is not finite, or its eigenvalues do not converge");
  }
  convert_elements(values, op.output(0));
  convert_elements(vectors, op.output(1));
}

/// Checks that inputs 0 and 1 are batches of matrices that agree, and gives the batch's shape.
Shape shared_batch(const Infer& op) {
  return merge(batch_of(with_rank_at_least(op.shape(0), 2, "the matrix")),
               batch_of(with_rank_at_least(op.shape(1), 2, "the right-hand side")),
               "the batch dimensions");
}

void infer_least_squares(Infer& op) {
  const Shape batch = shared_batch(op);
  merge_dims(op.shape(0)[-2], op.shape(1)[-2], "the numbers of rows");
  with_rank(op.shape(2), 0, "the regulariser");
  op.set_output(0, concat(batch, {op.shape(0)[-1], op.shape(1)[-1]}));
}

/// With the matrix as U S V*, the solution is V f(S) U* times the right-hand side.
void run_least_squares(Run& op) {
  if (op.input(0).size() == 0) return fill_zeros(op.output(0));
  const double given = op.input(2).item<double>();
  require(given >= 0, "the regulariser must not be negative, but is {}", given);
  const double regulariser = op.attr<bool>("fast") ? given : 0;
  const DType wide = double_precision(op.dtype(0));
  const std::vector<Tensor> svd = delegate_all(op, "Svd", {cast(op.input(0), wide)});

  // Singular values that the input's own rounding could account for count as zero.
  const int64_t count = svd[0].shape()[-1];
  const double precision = op.dtype(0) == wide ? std::numeric_limits<double>::epsilon()
                                               : std::numeric_limits<float>::epsilon();
  const Tensor singular = cast(svd[0], DType::kFloat64);
  Tensor factors = op.temporary(DType::kFloat64, concat(singular.shape(), {1}));
  for (int64_t i = 0; i < singular.size(); ++i) {
    const double value = singular.data<double>()[i];
    const double noise =
        singular.data<double>()[i - i % count] * precision * static_cast<double>(count);
    const bool is_dropped = regulariser == 0 && value <= noise;
    factors.data<double>()[i] = is_dropped ? 0 : 1 / (value + regulariser / value);
  }
  const Tensor projected =
      delegate(op, "BatchMatMulV2", {svd[1], cast(op.input(1), wide)}, {{"adj_x", true}});
  const Tensor scaled = delegate(op, "Mul", {projected, cast(factors, wide)});
  convert_elements(delegate(op, "BatchMatMulV2", {svd[2], scaled}), op.output(0));
}

void infer_tridiagonal_solve(Infer& op) {
  const Shape batch = shared_batch(op);
  merge_dims(op.shape(0)[-2], 3, "the numbers of diagonals given and needed");
  const int64_t size = merge_dims(op.shape(0)[-1], op.shape(1)[-2], "the numbers of equations");
  require(op.attr<bool>("partial_pivoting") || !op.attr<bool>("perturb_singular"),
          "perturb_singular needs partial_pivoting");
  op.set_output(0, concat(batch, {size, op.shape(1)[-1]}));
}

struct TridiagonalMethod {
  int64_t size;
  int64_t columns;
  bool pivots;
  /// A pivot smaller than this share of the largest element is replaced with that much.
  double least_pivot;
};

/// Gaussian elimination, which replaces `x` with the solution. `diagonals` holds the upper, the
/// main and the lower one, and is overwritten. Returns false if the matrix is singular.
template <class T>
bool solve_tridiagonal(const TridiagonalMethod& method, T* diagonals, T* x) {
  const auto [size, columns, pivots, least_pivot] = method;
  T* upper = diagonals;
  T* main = upper + size;
  T* lower = main + size;
  upper[size - 1] = lower[0] = 0;
  double largest = 0;
  for (const T element : std::span(diagonals, 3 * size)) {
    largest = std::max(largest, std::abs(element));
  }
  // Exchanging rows fills a second upper diagonal. It takes the place of the lower one.
  T* second = lower;
  for (int64_t i = 0; i < size; ++i) {
    const bool is_last = i + 1 == size;
    T below = is_last ? T(0) : lower[i + 1];
    T* row = x + i * columns;
    second[i] = 0;
    if (pivots && std::abs(below) > std::abs(main[i])) {
      std::swap(main[i], below);
      std::swap(upper[i], main[i + 1]);
      std::swap(second[i], upper[i + 1]);
      std::swap_ranges(row, row + columns, row + columns);
    }
    if (std::abs(main[i]) < least_pivot * largest) main[i] = least_pivot * largest;
    if (main[i] == T(0)) return false;
    if (is_last) break;
    const T factor = below / main[i];
    main[i + 1] -= factor * upper[i];
    upper[i + 1] -= factor * second[i];
    for (int64_t c = 0; c < columns; ++c) row[columns + c] -= factor * row[c];
  }
  for (int64_t at = size * columns - 1; at >= 0; --at) {
    const int64_t i = at / columns;
    if (i + 1 < size) x[at] -= upper[i] * x[at + columns];
    if (i + 2 < size) x[at] -= second[i] * x[at + 2 * columns];
    x[at] /= main[i];
  }
  return true;
}

void run_tridiagonal_solve(Run& op) {
  const DType wide = double_precision(op.dtype(0));
  const double precision = op.dtype(0) == wide ? std::numeric_limits<double>::epsilon()
                                               : std::numeric_limits<float>::epsilon();
  const TridiagonalMethod method{op.shape(1)[-2], op.shape(1)[-1],
                                 op.attr<bool>("partial_pivoting"),
                                 op.attr<bool>("perturb_singular") ? precision : 0};
  Tensor diagonals = op.temporary(wide, op.shape(0));
  Tensor solutions = op.temporary(wide, op.shape(1));
  convert_elements(op.input(0), diagonals);
  convert_elements(op.input(1), solutions);
  const int64_t count = method.size * method.columns;
  visit_types<double, complex128>(wide, [&]<class T>() {
    for (int64_t i = 0; i * count < solutions.size(); ++i) {
      T* x = solutions.data<T>() + i * count;
      if (!solve_tridiagonal(method, diagonals.data<T>() + i * 3 * method.size, x)) {
        std::fill_n(x, count, T(std::numeric_limits<double>::quiet_NaN()));
      }
    }
  });
  convert_elements(solutions, op.output(0));
}

void infer_cross_product(Infer& op) {
  Shape shape = with_rank_at_least(merge(op.shape(0), op.shape(1), "the inputs' shapes"), 1, "a");
  shape.set(-1, merge_dims(shape[-1], 3, "the vectors' length and the one needed"));
  op.set_output(0, shape);
}

void run_cross_product(Run& op) {
  // Unsigned arithmetic wraps as that of every integer dtype should.
  const DType wide = kFloating.contains(op.dtype(0)) ? DType::kFloat64 : DType::kUInt64;
  const Tensor left = cast(op.input(0), wide);
  const Tensor right = cast(op.input(1), wide);
  Tensor products = op.temporary(wide, left.shape());
  visit_types<double, uint64_t>(wide, [&]<class T>() {
    for (int64_t first = 0; first < products.size(); first += 3) {
      const T* a = left.data<T>() + first;
      const T* b = right.data<T>() + first;
      T* product = products.data<T>() + first;
      for (int i = 0; i < 3; ++i) {
        product[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
      }
    }
  });
  convert_elements(products, op.output(0));
}

void vjp_cross_product(Vjp& op) {
  op.set_gradient(0, [&] { return emit("Cross", {op.input(1), op.cotangent(0)}); });
  op.set_gradient(1, [&] { return emit("Cross", {op.cotangent(0), op.input(0)}); });
}

}  // namespace

void register_matrix_method_ops(OpRegistry& registry) {
  registry.add({
      {"Lu(input: T) -> (lu: T, p: output_idx_type) "
       "where T: inexact, output_idx_type: index = int32",
       infer_lu, run_lu},
      {"Eig(input: T) -> (e: Tout, v: Tout) "
       "where compute_v: bool = true, T: float32 | float64 | complex, Tout: complex",
       infer_eig, run_eig},
      {"MatrixSolveLs(matrix: T, rhs: T, l2_regularizer: float64) -> (output: T) "
       "where T: inexact, fast: bool = true",
       infer_least_squares, run_least_squares},
      {"TridiagonalSolve(diagonals: T, rhs: T) -> (output: T) where partial_pivoting: bool = true, "
       "perturb_singular: bool = false, T: float32 | float64 | complex",
       infer_tridiagonal_solve, run_tridiagonal_solve},
      {.schema = "Cross(a: T, b: T) -> (product: T) where T: real",
       .infer = infer_cross_product,
       .run = run_cross_product,
       .vjp = vjp_cross_product},
  });
}

}  // namespace tenon::core
