#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace tenon::core {

/// The graph in a binary GraphDef. Throws if the bytes are damaged. What is wrong with one node
/// alone, such as an input that names nothing, becomes that node's fault.
Graph decode_graph_def(std::string_view wire);

/// A binary GraphDef. Throws, naming the node, if one has a fault or an internal op.
std::string encode_graph_def(const Graph& graph);

}  // namespace tenon::core
