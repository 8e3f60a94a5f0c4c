// Steps that several files of builders share.
#pragma once

#include <string_view>

#include "tenon/value.h"
#include "tensor/shapes.h"

namespace tenon {

/// Adds a reduction along `axes`, or along all of them if there are none.
Value emit_reduction(std::string_view op, const Value& x, const Ints& axes, bool keep_dims);

/// `x`, as float64 if it holds integers or booleans.
Value as_inexact(const Value& x);

/// The square of each element's magnitude, which is real.
Value squared_magnitudes(const Value& x);

/// `x` with `axis` and its last axis exchanged. Unless `axis` is -1, the function named `user`
/// needs to know the rank.
Value swap_with_last(const Value& x, int64_t axis, std::string_view user);

}  // namespace tenon
