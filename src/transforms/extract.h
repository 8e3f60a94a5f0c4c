// Taking a part of a graph, changing it, and making it a graph again that TensorFlow can run.
#pragma once

#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "graph/body.h"
#include "graph/graph.h"

namespace tenon::core {

/// Where a part of a graph begins and ends.
struct Boundary {
  std::vector<Output> inputs = {};
  std::vector<Output> outputs = {};
  /// Nodes that are kept for their effects.
  std::vector<NodeId> targets = {};
};

struct Extract {
  Graph graph;
  /// Where each item of the old boundary is now.
  Boundary boundary;
};

/// The part of `graph` within `boundary`, as `transform` leaves it, with the functions that it
/// calls. `transform` gets a body that is in dependency order, and must leave it so. It
/// also gets a copy of the graph's functions, which it may change.
///
/// The boundary keeps its names. An input that was computed becomes a placeholder; as that has but
/// one output, "split:1" becomes "split_1". Throws if the part holds a damaged node.
Extract extract(const Graph& graph, const Boundary& boundary,
                FunctionRef<Body(Body, FunctionLibrary&)> transform);

/// A node of an unknown op in a function that `body` calls, or null. Such a function cannot be
/// inlined, since it refers to outputs by names whose positions only the op's schema would give.
const Node* find_opaque_callee(const Body& body, const FunctionLibrary& library);

/// Whether TensorFlow accepts it as the name of a node.
bool is_valid_node_name(std::string_view name);

}  // namespace tenon::core
