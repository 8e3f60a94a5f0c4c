// The part of a graph that an export needs. Unlike `cut`, these keep the nodes' order and names.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// The tensor that a name means, as a root. Its node is `kNoNode` if the graph has none.
Output root_named(const Graph& graph, std::string_view name);

/// The `roots` and the nodes that they need, as they were before any gradient that is not among
/// them was built. The copy has all the graph's functions. `kNoNode` is passed over.
Graph needed_nodes(const Graph& graph, std::span<const Output> roots);

/// The same, with only the functions that the nodes use, and also the resources that those name.
/// With `keeps_initializers`, the copy gives its built variables their first values.
Graph needed_part(const Graph& graph, std::vector<Output> roots, bool keeps_initializers);

/// The initializers of the variables that `roots` need once the tensors of `fed` are given, and of
/// the variables that those initializers read in turn.
std::vector<NodeId> needed_initializers(const Graph& graph, std::span<const Output> roots,
                                        std::span<const Output> fed = {});

/// TensorFlow refuses to fetch a tensor that it is fed. This puts an Identity behind each fetch
/// that is also a feed, and gives the fetch that name.
void separate_fetches(Graph& graph, std::span<const std::string> feeds,
                      std::span<std::string> fetches);

}  // namespace tenon::core
