// Adding a GraphDef's nodes to a graph, by the rules of TensorFlow's `import_graph_def`.
#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// A tensor of the GraphDef. The index `kEffect` stands for the node as a control input.
struct NamedOutput {
  std::string node;
  int32_t index = 0;

  friend auto operator<=>(const NamedOutput&, const NamedOutput&) = default;
};

struct ImportOptions {
  /// The scope of the new nodes and of their loops.
  std::string prefix = {};
  /// For the nodes that name none.
  std::string default_device = {};
  /// Whether a name or prefix that is taken gets a number. Otherwise a taken name is an error.
  bool uniquify_names = false;
  bool uniquify_prefix = false;
  /// Whether it is an error to ask for a place beside a node that the GraphDef lacks.
  bool check_colocations = true;
  /// What the new nodes read in place of a tensor, which the GraphDef itself need not have.
  std::map<NamedOutput, Output> input_map = {};
  /// Nodes of the graph that all new nodes wait for, directly or through others.
  std::vector<NodeId> controls = {};
  std::vector<NamedOutput> return_outputs = {};
  std::vector<std::string> return_nodes = {};
};

struct ImportResults {
  std::vector<Output> outputs;
  std::vector<NodeId> nodes;
  /// The keys of `input_map` that the GraphDef neither has nor reads.
  std::vector<NamedOutput> missing_inputs;
};

/// Adds the nodes, each after its inputs, and the functions. Unknown ops are no obstacle. Throws,
/// and changes nothing, if the bytes are damaged or the nodes do not fit together.
ImportResults import_graph_def(Graph& graph, std::string_view wire, const ImportOptions& options);

/// Keeps the first mention of each node.
void drop_repeats(std::vector<NodeId>& nodes);

/// The names of nodes, and of the scopes that they lie in: "a/b" takes "a" too.
class TakenNames {
 public:
  TakenNames() = default;
  explicit TakenNames(const Graph& graph);

  void add(std::string_view name);
  bool contains(const std::string& name) const { return names_.contains(name); }
  /// `name` if it is free, else the first free one of "name_1", "name_2" and so on.
  std::string free_name(const std::string& name) const;

 private:
  std::unordered_set<std::string> names_;
};

}  // namespace tenon::core
