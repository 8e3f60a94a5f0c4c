// Making one graph of several. Each keeps its meaning and its own state: the nodes of graph `k` are
// named under "graph_k/", and whatever else could collide is renamed. No argument is changed, and a
// result can be merged again. Every failure is an `Error`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tenon/graph.h"

namespace tenon {

/// A graph, and the names by which it is used.
struct GraphSpec {
  Graph graph;
  /// A node to run before any other. If empty, what gives built variables their first values.
  std::string init_op = {};
  /// Tensors' names, with or without ":0".
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
};

/// Its `init_op` runs those of all the graphs, and exists even if they have none.
struct MergedGraph : GraphSpec {
  /// For each graph, from the names in its spec to those in the merged graph.
  std::vector<std::map<std::string, std::string>> input_names = {};
  std::vector<std::map<std::string, std::string>> output_names = {};
};

/// The graphs side by side, with all their inputs and outputs in order.
MergedGraph concatenate_graphs(const std::vector<GraphSpec>& graphs);

/// The graphs composed, in the order that data flows: the outputs of each feed the inputs of the
/// next, by position. Their numbers, dtypes and shapes must agree.
MergedGraph chain_graphs(const std::vector<GraphSpec>& graphs);

}  // namespace tenon
