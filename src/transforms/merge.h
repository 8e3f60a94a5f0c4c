// Making one graph of several, each of which keeps its meaning and its own state.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// A graph, and the names by which it is used.
struct GraphSpec {
  std::shared_ptr<const Graph> graph;
  /// May be empty. The graph's `initializers` then stand for it.
  std::string init_op = {};
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// What errors call the graph, beside its position. May be empty.
  std::string name = {};
};

/// From names as they were given to those in the merged graph.
using NameMap = std::map<std::string, std::string>;

/// The nodes of graph `k` are named under `merged_scope(k)`.
struct MergedGraph {
  std::shared_ptr<Graph> graph;
  /// Runs the graphs' init ops. It exists even if they have none.
  std::string init_op = {};
  /// What is left to feed and to fetch, in order.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// One for each graph.
  std::vector<NameMap> input_names = {};
  std::vector<NameMap> output_names = {};
};

/// The graphs side by side, with all their inputs and outputs.
MergedGraph concatenate_graphs(std::span<const GraphSpec> specs);

/// The graphs in the order that data flows: the outputs of each feed the inputs of the next, by
/// position. Throws unless their numbers, dtypes and shapes agree.
MergedGraph chain_graphs(std::span<const GraphSpec> specs);

/// The graphs side by side, but the first one's inputs feed the others' too, by position. The
/// caller checks that their numbers, dtypes and shapes agree.
MergedGraph concatenate_on_shared_inputs(std::span<const GraphSpec> specs);

/// "graph_2".
std::string merged_scope(size_t position);

/// "graph 2", or "graph 2 ('name')".
std::string describe_graph(size_t position, std::string_view name);

/// An output, or the input that it is to feed.
struct JointEnd {
  /// Such as "'y:0' of graph 2".
  std::string label;
  DType dtype = DType::kInvalid;
  Shape shape = Shape::unknown();
};

/// Whether the output can feed the input, as far as their dtypes and shapes are known.
bool can_join(const JointEnd& output, const JointEnd& input);
/// Throws, naming both, unless it can.
void check_joint(const JointEnd& output, const JointEnd& input);

}  // namespace tenon::core
