// Choosing nodes of a graph. A set has a flag for each node.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// The node that a tensor's or a node's name means, or `kNoNode`.
NodeId node_of(const Graph& graph, std::string_view name);

/// The `roots` and all that they need once the tensors of `cut` are given. `kNoNode` is passed
/// over.
std::vector<bool> ancestors(const Graph& graph, std::vector<NodeId> roots,
                            std::span<const Output> cut = {});

/// The nodes that are kept, in their order. They must include all that they need.
Graph copy_nodes(const Graph& graph, const std::vector<bool>& is_kept);

}  // namespace tenon::core
