// Changing the shapes of values. Negative axes count from the end.
#pragma once

#include <cstdint>
#include <vector>

#include "tenon/value.h"

namespace tenon {

/// The sizes as an int32 vector, for shapes that are known only when the graph runs.
Value shape_of(const Value& x);

/// One dimension may be -1, to take what is left.
Value reshape(const Value& x, const Shape& shape);
Value reshape(const Value& x, const Value& shape);
Value broadcast_to(const Value& x, const Shape& shape);
Value broadcast_to(const Value& x, const Value& shape);
Value expand_dims(const Value& x, std::int64_t axis);
/// Removes these axes of size 1, or all such if none is given.
Value squeeze(const Value& x, const std::vector<std::int64_t>& axes = {});
/// Axis `i` of the result is axis `axes[i]` of `x`. If none is given, their order is reversed.
Value transpose(const Value& x, const std::vector<std::int64_t>& axes = {});

Value concatenate(const std::vector<Value>& parts, std::int64_t axis = 0);
/// Joins them along a new axis.
Value stack(const std::vector<Value>& parts, std::int64_t axis = 0);

Value zeros_like(const Value& x);
Value ones_like(const Value& x);

}  // namespace tenon
