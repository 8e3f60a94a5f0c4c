// The derivative of a node that has a custom gradient, and of a call of a function that has one.
#pragma once

#include <vector>

#include "transforms/differentiate.h"

namespace tenon::core {

/// Whether neither the rule of the node's op nor the body of its function gives its derivative.
bool has_custom_gradient(const Node& node, const FunctionLibrary& library);

/// Adds a call of the node's gradient function, and gives a gradient for each input. An invalid
/// cotangent or gradient stands for zeros. Throws if the graph does not hold that function.
std::vector<Value> pull_back_custom(Differentiation& request, GraphBuilder& builder, NodeId id,
                                    const std::vector<Value>& cotangents);

}  // namespace tenon::core
