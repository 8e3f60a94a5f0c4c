#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/body.h"
#include "ops/emit/graph_builder.h"

namespace tenon::core {

/// Where a body's results and effects are in the graph that it was appended to.
struct Spliced {
  std::vector<Output> results;
  std::vector<NodeId> effects;
};

/// Appends a body that is in dependency order. Its nodes keep their names where those are free.
Spliced append_body(GraphBuilder& builder, Body body, std::span<const Output> arguments);

/// Appends a body that was cut from this graph, with its calls inlined and its nodes named under
/// `scope`, and gives its results. A node without inputs, such as a variable, is shared, not
/// copied.
std::vector<Output> splice(GraphBuilder& builder, Body body, std::span<const Output> arguments,
                           const std::string& scope);

}  // namespace tenon::core
