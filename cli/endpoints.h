// Where a graph that has no signature seems to begin and end.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace tenon::cli {

/// The tensors that look like the graph's results: those that nothing uses, without the leftovers
/// of saving, training and control flow.
std::vector<core::Output> likely_outputs(const core::Graph& graph);

/// For each node, whether `roots` depend on it once the tensors of `cut` are given.
std::vector<bool> needed_nodes(const core::Graph& graph, std::vector<core::NodeId> roots,
                               std::span<const core::Output> cut);

/// One for a node whose op is unknown or whose attributes are damaged.
int output_count(const core::Node& node);

/// Whether the node is a placeholder that has a value of its own.
inline bool has_default(const core::Node& node) { return node.op == "PlaceholderWithDefault"; }

}  // namespace tenon::cli
