// Arithmetic on values. Shapes broadcast and dtypes promote as in NumPy. Of two operands, at least
// one must be a value.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/value.h"

namespace tenon {

Value add(const Operand& a, const Operand& b);
Value subtract(const Operand& a, const Operand& b);
Value multiply(const Operand& a, const Operand& b);
/// Integers give float64.
Value divide(const Operand& a, const Operand& b);
Value floor_divide(const Operand& a, const Operand& b);
/// The result has the divisor's sign.
Value mod(const Operand& a, const Operand& b);
Value pow(const Operand& base, const Operand& exponent);
Value atan2(const Operand& y, const Operand& x);
Value hypot(const Operand& a, const Operand& b);
/// NaN comes through.
Value maximum(const Operand& a, const Operand& b);
Value minimum(const Operand& a, const Operand& b);
Value clip(const Value& x, const Operand& low, const Operand& high);

Value equal(const Operand& a, const Operand& b);
Value not_equal(const Operand& a, const Operand& b);
Value less(const Operand& a, const Operand& b);
Value less_equal(const Operand& a, const Operand& b);
Value logical_and(const Operand& a, const Operand& b);
Value logical_or(const Operand& a, const Operand& b);
Value logical_not(const Value& x);
Value where(const Value& condition, const Operand& if_true, const Operand& if_false);

namespace detail {
/// Operators apply where one side is a value and the other a value, a tensor or a number.
template <class A, class B>
concept Operands = (std::same_as<A, Value> || std::same_as<B, Value>) &&
                   std::convertible_to<A, Operand> && std::convertible_to<B, Operand>;
}  // namespace detail

// clang-format off
template <class A, class B> requires detail::Operands<A, B> Value operator+(const A& a, const B& b) { return add(a, b); }
template <class A, class B> requires detail::Operands<A, B> Value operator-(const A& a, const B& b) { return subtract(a, b); }
template <class A, class B> requires detail::Operands<A, B> Value operator*(const A& a, const B& b) { return multiply(a, b); }
template <class A, class B> requires detail::Operands<A, B> Value operator/(const A& a, const B& b) { return divide(a, b); }
template <class A, class B> requires detail::Operands<A, B> Value operator<(const A& a, const B& b) { return less(a, b); }
template <class A, class B> requires detail::Operands<A, B> Value operator>(const A& a, const B& b) { return less(b, a); }
template <class A, class B> requires detail::Operands<A, B> Value operator<=(const A& a, const B& b) { return less_equal(a, b); }
template <class A, class B> requires detail::Operands<A, B> Value operator>=(const A& a, const B& b) { return less_equal(b, a); }
// clang-format on
Value operator-(const Value& x);

Value abs(const Value& x);
Value sign(const Value& x);
Value square(const Value& x);
Value floor(const Value& x);
Value ceil(const Value& x);
/// Halves go to the even neighbour.
Value round(const Value& x);

// These take integers as float64.
Value reciprocal(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value exp(const Value& x);
Value expm1(const Value& x);
Value log(const Value& x);
Value log1p(const Value& x);
Value log2(const Value& x);
Value log10(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value tan(const Value& x);
Value asin(const Value& x);
Value acos(const Value& x);
Value atan(const Value& x);
Value sinh(const Value& x);
Value cosh(const Value& x);
Value tanh(const Value& x);
Value asinh(const Value& x);
Value acosh(const Value& x);
Value atanh(const Value& x);
Value erf(const Value& x);
Value sigmoid(const Value& x);

Value cast(const Value& x, DType dtype);
/// The same value, through which no gradient flows.
Value stop_gradient(const Value& x);

struct ReduceOptions {
  /// Negative axes count from the end. If empty, all of them.
  std::vector<std::int64_t> axes = {};
  /// Whether the reduced axes stay, with size 1.
  bool keep_dims = false;
};

Value sum(const Value& x, const ReduceOptions& options = {});
Value mean(const Value& x, const ReduceOptions& options = {});
Value prod(const Value& x, const ReduceOptions& options = {});
Value min(const Value& x, const ReduceOptions& options = {});
Value max(const Value& x, const ReduceOptions& options = {});
/// Positions as int64. Ties go to the lowest.
Value argmin(const Value& x, std::int64_t axis);
Value argmax(const Value& x, std::int64_t axis);
Value cumsum(const Value& x, std::int64_t axis);

struct MatmulOptions {
  /// Whether to swap the operand's last two axes first.
  bool transpose_a = false;
  bool transpose_b = false;
};

/// The product over the last two axes; the others broadcast. A vector acts as a row on the left and
/// as a column on the right, and an operand of unknown rank as a matrix or a batch of them.
Value matmul(const Operand& a, const Operand& b, const MatmulOptions& options = {});

}  // namespace tenon
