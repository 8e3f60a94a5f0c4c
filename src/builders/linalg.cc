#include "tenon/linalg.h"

#include <array>
#include <cmath>

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon {
namespace {

using core::emit;

DType fractional(DType dtype) { return core::promoted_dtype(Tensor::zeros({}, dtype), 0.5); }

Value magnitudes(const Value& x) {
  if (!kComplex.contains(x.dtype())) return abs(cast(x, fractional(x.dtype())));
  return emit("ComplexAbs", {x}, {{"Tout", x.dtype() == DType::kComplex64 ? f32 : f64}});
}

/// For each element of a matrix, its column less its row. A vector stands for a square of such
/// rows.
Value diagonal_numbers(const Value& matrix) {
  with_rank_at_least(matrix.shape(), 1, "the matrix");
  const auto count_up = [&](int64_t axis) {
    const Operand length = core::Extent(matrix, axis).operand();
    return core::emit_all(core::GraphBuilder::of(matrix), "Range", {0, length, 1})[0];
  };
  return cast(count_up(-1) - expand_dims(count_up(matrix.shape().rank() == 1 ? -1 : -2), 1), i64);
}

Value keep_where(const Value& is_kept, const Value& matrix) {
  const Value kept = where(is_kept, matrix, Tensor::zeros({}, matrix.dtype()));
  return matrix.shape().rank() == 1 ? kept : core::with_shape(kept, matrix.shape());
}

}  // namespace

Value squared_magnitudes(const Value& x) {
  return square(kFloating.contains(x.dtype()) ? x : magnitudes(x));
}

Value norm(const Value& x, const NormOptions& options) {
  require(options.order > 0, "the order of a norm must be positive, but is {}", options.order);
  const ReduceOptions over{.axes = options.axes, .keep_dims = options.keep_dims};
  if (options.order == 1) return sum(magnitudes(x), over);
  if (options.order == 2) return sqrt(sum(squared_magnitudes(x), over));
  if (std::isinf(options.order)) return max(magnitudes(x), over);
  return pow(sum(pow(magnitudes(x), options.order), over), 1 / options.order);
}

Value clip_by_norm(const Value& x, const Operand& limit) {
  const Value squares = sum(squared_magnitudes(x));
  const Value most = core::to_value(core::GraphBuilder::of(x), limit, squares.dtype());
  const Value exceeds = squares > square(most);
  // The inner choice keeps the root away from zero, where its gradient is infinite.
  return x * where(exceeds, most / sqrt(where(exceeds, squares, 1)), 1);
}

Value inv(const Value& matrix) {
  return emit("MatrixInverse", {cast(matrix, fractional(matrix.dtype()))});
}

Value solve(const Operand& a, const Operand& b) {
  core::GraphBuilder& builder = core::builder_of(std::array{a, b});
  const DType dtype = fractional(core::promoted_dtype(a, b));
  const Value matrix = core::to_value(builder, a, dtype);
  const Value right = core::to_value(builder, b, dtype);
  if (right.shape().rank() != 1) return emit("MatrixSolve", {matrix, right});
  return squeeze(emit("MatrixSolve", {matrix, expand_dims(right, 1)}), {-1});
}

Value trace(const Value& matrix) { return sum(emit("MatrixDiagPart", {matrix}), {.axes = {-1}}); }

Value tril(const Value& matrix, int64_t diagonal) {
  return keep_where(diagonal_numbers(matrix) <= diagonal, matrix);
}

Value triu(const Value& matrix, int64_t diagonal) {
  return keep_where(diagonal_numbers(matrix) >= diagonal, matrix);
}

}  // namespace tenon
