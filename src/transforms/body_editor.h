// For passes that must see all of a node's readers before they replace it.
#pragma once

#include <vector>

#include "transforms/body_builder.h"

namespace tenon::core {

/// A body with inferred shapes, whose nodes can be replaced in place.
class BodyEditor {
 public:
  /// The body is in dependency order.
  explicit BodyEditor(Body body);

  NodeId size() const { return builder_.size(); }
  const Node& node(NodeId id) const { return builder_.node(id); }
  const Fact& fact(Output output) const { return builder_.fact(output); }
  bool is_weight(Output output) const { return builder_.is_weight(output); }

  /// For each node, how often it is read or waited for, by the body's results and effects and by
  /// the nodes that those need. A node that is left over from a replacement has zero.
  std::vector<int> count_readers() const;

  /// `node` has its types resolved, and reads only earlier nodes. It keeps the old node's name and
  /// the facts about its outputs.
  void replace(NodeId id, Node node);

  /// Adds a node that any replacement may read, even an earlier one. That breaks the dependency
  /// order until `finish`, so `count_readers` is not to be called afterwards.
  Output append(Node node) { return {builder_.add(std::move(node)), 0}; }

  /// The nodes that are still needed.
  Body finish() &&;

 private:
  BodyBuilder builder_;
  std::vector<Output> results_;
  std::vector<NodeId> effects_;
};

}  // namespace tenon::core
