#include "tenon/math.h"

#include <array>
#include <numbers>

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"

namespace tenon {
namespace {

using core::emit;

std::array<Value, 2> as_values(const Operand& a, const Operand& b, DType dtype) {
  core::GraphBuilder& builder = core::builder_of(std::array{a, b});
  return {core::to_value(builder, a, dtype), core::to_value(builder, b, dtype)};
}

DType inexact(DType dtype) {
  return kInteger.contains(dtype) || dtype == DType::kBool ? DType::kFloat64 : dtype;
}

Value binary(std::string_view op, const Operand& a, const Operand& b) {
  const auto [left, right] = as_values(a, b, core::promoted_dtype(a, b));
  return emit(op, {left, right});
}

Value inexact_binary(std::string_view op, const Operand& a, const Operand& b) {
  const auto [left, right] = as_values(a, b, inexact(core::promoted_dtype(a, b)));
  return emit(op, {left, right});
}

Value inexact_unary(std::string_view op, const Value& x) { return emit(op, {as_inexact(x)}); }

Value rounded(std::string_view op, const Value& x) {
  return kInteger.contains(x.dtype()) ? core::snapshot(x) : emit(op, {x});
}

Value reduce(std::string_view op, const Value& x, const ReduceOptions& options) {
  return emit_reduction(op, x, options.axes, options.keep_dims);
}

/// Truth values add up as counts, and integers of 8 or 16 bits would overflow at once.
Value as_number(const Value& x) {
  const bool is_narrow =
      (kInteger | DType::kBool).contains(x.dtype()) && element_size(x.dtype()) < 4;
  return is_narrow ? cast(x, i64) : x;
}

}  // namespace

Value as_inexact(const Value& x) {
  return core::to_value(core::GraphBuilder::of(x), x, inexact(x.dtype()));
}

Value emit_reduction(std::string_view op, const Value& x, const Ints& axes, bool keep_dims) {
  const core::Attrs attrs{{"keep_dims", keep_dims}};
  if (!axes.empty()) return emit(op, {x, axes}, attrs);
  if (!x.shape().has_rank()) return emit(op, {x, emit("Range", {0, emit("Rank", {x}), 1})}, attrs);
  Ints all;
  for (int axis = 0; axis < x.shape().rank(); ++axis) all.push_back(axis);
  return emit(op, {x, all}, attrs);
}

Value add(const Operand& a, const Operand& b) { return binary("AddV2", a, b); }
Value subtract(const Operand& a, const Operand& b) { return binary("Sub", a, b); }
Value multiply(const Operand& a, const Operand& b) { return binary("Mul", a, b); }
Value divide(const Operand& a, const Operand& b) { return inexact_binary("RealDiv", a, b); }
Value floor_divide(const Operand& a, const Operand& b) { return binary("FloorDiv", a, b); }
Value mod(const Operand& a, const Operand& b) { return binary("FloorMod", a, b); }
Value pow(const Operand& base, const Operand& exponent) { return binary("Pow", base, exponent); }
Value atan2(const Operand& y, const Operand& x) { return inexact_binary("Atan2", y, x); }
Value maximum(const Operand& a, const Operand& b) { return binary("Maximum", a, b); }
Value minimum(const Operand& a, const Operand& b) { return binary("Minimum", a, b); }

Value hypot(const Operand& a, const Operand& b) {
  const auto [x, y] = as_values(a, b, inexact(core::promoted_dtype(a, b)));
  // Scaling by the larger magnitude keeps the squares from overflowing. The result does not depend
  // on the scale, so neither does its gradient.
  const Value largest = stop_gradient(maximum(abs(x), abs(y)));
  const Value scale = where(logical_and(largest > 0, emit("IsFinite", {largest})), largest, 1);
  return scale * sqrt(square(x / scale) + square(y / scale));
}

Value clip(const Value& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Value equal(const Operand& a, const Operand& b) { return binary("Equal", a, b); }
Value not_equal(const Operand& a, const Operand& b) { return binary("NotEqual", a, b); }
Value less(const Operand& a, const Operand& b) { return binary("Less", a, b); }
Value less_equal(const Operand& a, const Operand& b) { return binary("LessEqual", a, b); }
Value logical_and(const Operand& a, const Operand& b) { return binary("LogicalAnd", a, b); }
Value logical_or(const Operand& a, const Operand& b) { return binary("LogicalOr", a, b); }
Value logical_not(const Value& x) { return emit("LogicalNot", {x}); }

Value where(const Value& condition, const Operand& if_true, const Operand& if_false) {
  core::GraphBuilder& builder = core::GraphBuilder::of(condition);
  const DType dtype = core::promoted_dtype(if_true, if_false);
  return emit("SelectV2", {condition, core::to_value(builder, if_true, dtype),
                           core::to_value(builder, if_false, dtype)});
}

Value operator-(const Value& x) { return emit("Neg", {x}); }
Value abs(const Value& x) { return emit("Abs", {x}); }
Value sign(const Value& x) { return emit("Sign", {x}); }
Value square(const Value& x) { return emit("Square", {x}); }
Value floor(const Value& x) { return rounded("Floor", x); }
Value ceil(const Value& x) { return rounded("Ceil", x); }
Value round(const Value& x) { return rounded("Round", x); }

Value reciprocal(const Value& x) { return inexact_unary("Reciprocal", x); }
Value sqrt(const Value& x) { return inexact_unary("Sqrt", x); }
Value rsqrt(const Value& x) { return inexact_unary("Rsqrt", x); }
Value exp(const Value& x) { return inexact_unary("Exp", x); }
Value expm1(const Value& x) { return inexact_unary("Expm1", x); }
Value log(const Value& x) { return inexact_unary("Log", x); }
Value log1p(const Value& x) { return inexact_unary("Log1p", x); }
Value log2(const Value& x) { return log(x) / std::numbers::ln2; }
Value log10(const Value& x) { return log(x) / std::numbers::ln10; }
Value sin(const Value& x) { return inexact_unary("Sin", x); }
Value cos(const Value& x) { return inexact_unary("Cos", x); }
Value tan(const Value& x) { return inexact_unary("Tan", x); }
Value asin(const Value& x) { return inexact_unary("Asin", x); }
Value acos(const Value& x) { return inexact_unary("Acos", x); }
Value atan(const Value& x) { return inexact_unary("Atan", x); }
Value sinh(const Value& x) { return inexact_unary("Sinh", x); }
Value cosh(const Value& x) { return inexact_unary("Cosh", x); }
Value tanh(const Value& x) { return inexact_unary("Tanh", x); }
Value asinh(const Value& x) { return inexact_unary("Asinh", x); }
Value acosh(const Value& x) { return inexact_unary("Acosh", x); }
Value atanh(const Value& x) { return inexact_unary("Atanh", x); }
Value erf(const Value& x) { return inexact_unary("Erf", x); }
Value sigmoid(const Value& x) { return inexact_unary("Sigmoid", x); }

Value cast(const Value& x, DType dtype) {
  return x.dtype() == dtype ? core::snapshot(x) : emit("Cast", {x}, {{"DstT", dtype}});
}
Value stop_gradient(const Value& x) { return emit("StopGradient", {x}); }

Value sum(const Value& x, const ReduceOptions& options) {
  return reduce("Sum", as_number(x), options);
}
Value mean(const Value& x, const ReduceOptions& options) {
  return reduce("Mean", as_inexact(x), options);
}
Value prod(const Value& x, const ReduceOptions& options) {
  return reduce("Prod", as_number(x), options);
}
Value min(const Value& x, const ReduceOptions& options) { return reduce("Min", x, options); }
Value max(const Value& x, const ReduceOptions& options) { return reduce("Max", x, options); }
Value argmin(const Value& x, int64_t axis) { return emit("ArgMin", {x, axis}); }
Value argmax(const Value& x, int64_t axis) { return emit("ArgMax", {x, axis}); }
Value cumsum(const Value& x, int64_t axis) { return emit("Cumsum", {as_number(x), axis}); }

Value matmul(const Operand& a, const Operand& b, const MatmulOptions& options) {
  auto [left, right] = as_values(a, b, core::promoted_dtype(a, b));
  const bool is_row = left.shape().rank() == 1;
  const bool is_column = right.shape().rank() == 1;
  if (is_row) left = expand_dims(left, 0);
  if (is_column) right = expand_dims(right, 1);
  const bool transpose_a = options.transpose_a && !is_row;
  const bool transpose_b = options.transpose_b && !is_column;

  Value product;
  if (left.shape().rank() == 2 && right.shape().rank() == 2) {
    product =
        emit("MatMul", {left, right}, {{"transpose_a", transpose_a}, {"transpose_b", transpose_b}});
  } else {
    // The batched op's adjoint conjugates as well.
    const auto plain = [](const Value& x, bool transposed) {
      return transposed && kComplex.contains(x.dtype()) ? emit("Conj", {x}) : x;
    };
    product = emit("BatchMatMulV2", {plain(left, transpose_a), plain(right, transpose_b)},
                   {{"adj_x", transpose_a}, {"adj_y", transpose_b}});
  }
  if (is_row) product = squeeze(product, {-2});
  return is_column ? squeeze(product, {-1}) : product;
}

}  // namespace tenon
