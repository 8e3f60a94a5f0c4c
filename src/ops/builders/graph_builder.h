#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "graph/op_context.h"
#include "tenon/value.h"

namespace tenon::core {

/// The output index of a value that stands for a node's effect.
inline constexpr int32_t kEffect = -1;

/// Adds checked nodes to a graph, and knows what can be known of its tensors. It is what a `Value`
/// refers to. Nobody may run the graph while nodes are added.
class GraphBuilder : public std::enable_shared_from_this<GraphBuilder> {
 public:
  /// The graph may hold nodes already, which are looked at only when asked about.
  explicit GraphBuilder(std::shared_ptr<Graph> graph) : graph_(std::move(graph)) {}

  /// The builder that a value belongs to. Throws if the value is not valid.
  static GraphBuilder& of(const Value& value);

  Graph& graph() const { return *graph_; }
  const std::shared_ptr<Graph>& shared_graph() const { return graph_; }

  Value value(Output output);
  /// Throws if the value belongs to another graph.
  Output output(const Value& value) const;
  const Fact& fact(Output output);
  /// Adds to what is known of a tensor's shapes, for the nodes that are looked at later. Throws if
  /// that contradicts what is known already.
  void refine(Output output, const Shape& shape, const Shape& held_shape = Shape::unknown());

  /// Adds a node and gives its outputs, or its effect if it has none. Throws, and adds nothing, if
  /// its op is unknown or its inputs cannot suit it. A node without a name is named after its op.
  std::vector<Value> add(Node node);
  Value constant(Tensor tensor, std::string name = {});

  /// `wanted` if no node has that name, else the same with a number after it.
  std::string unused_name(const std::string& wanted);

  /// Goes before every name that `unused_name` gives.
  std::string name_prefix;
  /// Whether facts take in the shapes that TensorFlow noted in `_output_shapes`.
  bool uses_recorded_shapes = false;

 private:
  std::vector<Fact> infer(Node& node);
  void infer_ancestors(NodeId id);
  void infer_existing(NodeId id);
  const Fact& known_fact(Output output) const;

  std::shared_ptr<Graph> graph_;
  std::deque<std::optional<std::vector<Fact>>> facts_;  // By node, as far as they were asked for.
  std::unordered_map<std::string, int> name_counts_;
};

}  // namespace tenon::core
