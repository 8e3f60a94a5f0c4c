// Differentiation. A derivative is more nodes in the same graph, so it can be differentiated in
// turn.
//
// Any floating-point value may be an `x`, a variable or an intermediate one included. Where no `y`
// depends on it, its derivative is zeros. An op on the way that has no gradient is an `Error`.
#pragma once

#include <vector>

#include "tenon/value.h"

namespace tenon {

/// The gradient of the sum of `y`'s elements.
Value gradient(const Value& y, const Value& x);
std::vector<Value> gradients(const Value& y, const std::vector<Value>& xs);

/// Reverse mode: given a cotangent for each of `ys`, one for each of `xs`.
std::vector<Value> vjp(const std::vector<Value>& ys, const std::vector<Value>& xs,
                       const std::vector<Value>& cotangents);

/// Forward mode: given a tangent for each of `xs`, one for each of `ys`.
std::vector<Value> jvp(const std::vector<Value>& ys, const std::vector<Value>& xs,
                       const std::vector<Value>& tangents);

}  // namespace tenon
