#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "graph/body.h"
#include "graph/copy.h"
#include "graph/op_context.h"

namespace tenon::core {

/// Builds a body in dependency order, inferring shapes as it goes. References to its nodes and
/// facts stay valid while more are added.
class BodyBuilder {
 public:
  /// For a pass that copies about `source_size` nodes.
  explicit BodyBuilder(size_t source_size = 0);
  /// Starts with these nodes, which are in dependency order, without copying them.
  explicit BodyBuilder(std::vector<Node> nodes);

  /// Adds a node whose inputs are already here, but for a Merge's back edges, which `relocate` has
  /// left pending. Attributes that the inputs reveal may be left out. A node that does not fit its
  /// schema gets a fault, and one whose shapes clash has outputs of unknown shape.
  NodeId add(Node node);
  /// Maps the inputs that are pending. `place_of` may add nodes.
  void connect_back_edges(TensorMapping place_of);

  NodeId size() const { return static_cast<NodeId>(entries_.size()); }
  const Node& node(NodeId id) const {
    return id < std::ssize(nodes_) ? nodes_[id] : overflow_[id - nodes_.size()];
  }
  Node& edit(NodeId id) {
    return id < std::ssize(nodes_) ? nodes_[id] : overflow_[id - nodes_.size()];
  }
  const Fact& fact(Output output) const;
  int output_count(NodeId id) const { return entries_[id].output_count; }

  /// Whether the value is the same in every run, until a variable is assigned elsewhere. Plans
  /// compute weights once. They come from pure ops that have no control inputs and read only
  /// weights.
  bool is_weight(Output output) const { return has(output) && entries_[output.node].is_weight; }

  /// The nodes that `results` and `effects` need.
  Body finish(std::vector<Output> results, std::vector<NodeId> effects) &&;

 private:
  /// What is known of a node.
  struct Entry {
    /// In `facts_`. An output of which no more is known than of the first input shares its fact.
    const Fact* outputs = nullptr;
    int32_t output_count = 0;
    bool is_weight = false;
    bool has_partial_sizes = false;
  };

  /// False for a back edge, until its producer is added.
  bool has(Output output) const { return output.node >= 0 && output.node < size(); }
  void analyze(Node& node);
  std::vector<Fact> infer(Node& added, Entry& entry);

  /// It never grows past its capacity, which would move the nodes. Later ones go to `overflow_`.
  std::vector<Node> nodes_;
  std::deque<Node> overflow_;
  std::vector<Entry> entries_;
  std::deque<std::vector<Fact>> facts_;
  std::unordered_map<NodeId, std::vector<Tensor>> partial_sizes_;  // See partial_sizes.h.
  std::vector<NodeId> with_back_edges_;
  int64_t further_outputs_ = 0;  // Those after each node's first.
  // Of the inputs of the node that is being added. They are members only to keep their memory.
  std::vector<const Fact*> input_facts_;
  std::vector<DType> input_dtypes_;
  std::vector<Tensor> input_sizes_;
};

/// Whether a node of this op gives a weight when all its inputs are weights.
bool can_be_weight(const Node& node);

}  // namespace tenon::core
