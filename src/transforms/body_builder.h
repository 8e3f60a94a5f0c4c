#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "graph/body.h"
#include "graph/op_context.h"

namespace tenon::core {

/// Builds a body in dependency order, inferring shapes as it goes. References to its nodes and
/// facts stay valid while more are added.
class BodyBuilder {
 public:
  /// Adds a node whose inputs are already here, but for a Merge's back edges, which are `kNoNode`
  /// until `edit` fills them in. Attributes that the inputs reveal may be left out. A node that
  /// does not fit its schema gets a fault, and one whose shapes clash has outputs of unknown shape.
  NodeId add(Node node);

  NodeId size() const { return static_cast<NodeId>(entries_.size()); }
  const Node& node(NodeId id) const { return entries_[id].node; }
  Node& edit(NodeId id) { return entries_[id].node; }
  const Fact& fact(Output output) const;
  int output_count(NodeId id) const { return static_cast<int>(entries_[id].outputs.size()); }

  /// Whether the value is the same in every run, until a variable is assigned elsewhere. Plans
  /// compute weights once. They come from pure ops that have no control inputs and read only
  /// weights.
  bool is_weight(Output output) const {
    return output.node != kNoNode && entries_[output.node].is_weight;
  }

  /// The nodes that `results` and `effects` need.
  Body finish(std::vector<Output> results, std::vector<NodeId> effects) &&;

 private:
  struct Entry {
    Node node;
    std::vector<Fact> outputs = {};
    std::vector<Tensor> partial_sizes = {};  // See partial_sizes.h.
    bool is_weight = false;
  };

  void infer(Entry& entry) const;

  std::deque<Entry> entries_;
  int64_t further_outputs_ = 0;  // Those after each node's first.
};

/// Whether a node of this op gives a weight when all its inputs are weights.
bool can_be_weight(const Node& node);

}  // namespace tenon::core
