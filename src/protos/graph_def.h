#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// The GraphDef version of TensorFlow 2.19, whose behaviour Tenon follows.
inline constexpr int32_t kGraphDefVersion = 2129;

/// What a binary GraphDef holds, before its nodes have their edges.
struct GraphDefParts {
  std::vector<Node> nodes;
  /// The bytes of each node, for `connect_node`.
  std::vector<std::string_view> node_defs;
  FunctionLibrary functions;
  Versions versions;
};
GraphDefParts decode_graph_def_parts(std::string_view wire);

/// The graph in a binary GraphDef. Throws if the bytes are damaged. What is wrong with one node
/// alone, such as an input that names nothing, becomes that node's fault. `object_graph` is
/// the SavedObjectGraph that came with it, if any, which completes its custom gradients.
Graph decode_graph_def(std::string_view wire, std::string_view object_graph = {});

/// A binary GraphDef. Throws, naming the node, if one has a fault or an internal op.
std::string encode_graph_def(const Graph& graph);
/// The names of a node's inputs and control inputs, as a GraphDef gives them.
std::vector<std::string> input_names(const Graph& graph, const Node& node);
/// A VersionDef.
std::string encode_versions(const Versions& versions);

}  // namespace tenon::core
