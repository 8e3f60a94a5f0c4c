#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/body.h"
#include "ops/builders/graph_builder.h"

namespace tenon::core {

/// Appends a body to a graph, with its calls inlined and in dependency order, and gives its
/// results. The new nodes are named under `scope`, and those for the arguments wait for `controls`.
/// A node without inputs that was cut from this graph, such as a variable, is shared, not copied.
std::vector<Output> splice(GraphBuilder& builder, Body body, std::span<const Output> arguments,
                           const std::string& scope, const std::vector<NodeId>& controls = {});

}  // namespace tenon::core
