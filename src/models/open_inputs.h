// What a graph needs to be given: its placeholders, and the tensors behind its input pipelines.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

struct OpenInput {
  Output tensor;
  /// As it is declared.
  Shape shape;
  /// Whether the graph has a value of its own for it.
  bool is_optional;
};

/// Whether the node is a placeholder that has a value of its own.
inline bool has_default(const Node& node) { return node.op == "PlaceholderWithDefault"; }

/// Whether the node's outputs come out of a queue or an iterator.
bool reads_pipeline(const Node& node);

/// What is declared of an output of such a node. A queue's batch may have any size.
Shape pipeline_shape(const Graph& graph, Output tensor);

/// The placeholders that `roots` need once the tensors of `given` are fed, in the graph's order.
std::vector<OpenInput> open_placeholders(const Graph& graph, const std::vector<NodeId>& roots,
                                         std::span<const Output> given);

/// The same, but where `roots` read a pipeline that they do not fill, the tensors that come out of
/// it stand in its place. They are optional if the pipeline starts itself and holds its own data.
std::vector<OpenInput> open_inputs(const Graph& graph, const std::vector<NodeId>& roots,
                                   std::span<const Output> given);

/// The ops that fill the lookup tables that are `needed`, apart from those that restore a table
/// from a checkpoint.
std::vector<NodeId> table_initializers(const Graph& graph, const std::vector<bool>& needed);

}  // namespace tenon::core
