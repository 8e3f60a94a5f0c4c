// Where a graph that has no signature seems to begin and end.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "models/model.h"

namespace tenon::core {

/// The tensors that look like the graph's results: those that nothing uses, without the leftovers
/// of saving, training and control flow.
std::vector<Output> likely_outputs(const Graph& graph);

/// Those tensors, and the placeholders that they need. The keys are their names, without ":0".
Signature likely_signature(const Graph& graph);

/// One for a node whose op is unknown or whose attributes are damaged.
int output_count(const Node& node);

/// Whether the node is a placeholder that has a value of its own.
inline bool has_default(const Node& node) { return node.op == "PlaceholderWithDefault"; }

}  // namespace tenon::core
