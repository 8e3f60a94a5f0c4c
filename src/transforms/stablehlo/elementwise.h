// StableHLO's ops that work on each element by itself, with XLA's results at the edges.
#pragma once

#include <string_view>

#include "transforms/stablehlo/array.h"

namespace tenon::core::hlo {

/// An elementwise op of TensorFlow's. The arrays have the same sizes, or are scalars.
Array map(std::string_view name, const Arrays& xs, const Attrs& attrs = {});

/// A scalar of `x`'s dtype.
inline Array like(const Array& x, double number) { return Array::scalar(number, x.dtype()); }

Array operator+(const Array& a, const Array& b);
Array operator-(const Array& a, const Array& b);
Array operator*(const Array& a, const Array& b);
/// These three are logical for booleans, and bitwise for integers.
Array operator&(const Array& a, const Array& b);
Array operator|(const Array& a, const Array& b);
Array operator^(const Array& a, const Array& b);
Array operator~(const Array& x);
/// The count must be below the width.
Array operator<<(const Array& x, int count);
Array operator>>(const Array& x, int count);

Array select(const Array& condition, const Array& yes, const Array& no);
/// TensorFlow's Cast.
Array cast_to(const Array& x, DType dtype);
/// StableHLO's conversion, in which floats that no integer holds give the nearest, and NaN zero.
Array convert(const Array& x, DType dtype);
Array bitcast(const Array& x, DType dtype);
Array reduce_precision(const Array& x, int64_t exponent_bits, int64_t mantissa_bits);

/// With StableHLO's numbering.
enum class Comparison : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
Array compare(Comparison how, const Array& a, const Array& b);
/// Integers that are ordered as the floats are, with -0 before 0 and NaNs at the ends by sign.
Array total_order_key(const Array& x);

/// One of StableHLO's ops that need no attribute, such as "add". Null for any other name.
using ElementwiseRule = Array (*)(const Arrays&);
ElementwiseRule find_elementwise(std::string_view name);

/// `x`, or the same computed by one op, if it is a function that JAX spells out, such as softmax.
Array recognize(const Array& x);

}  // namespace tenon::core::hlo
