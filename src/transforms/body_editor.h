// For passes that must see all of a node's readers before they replace it.
#pragma once

#include <vector>

#include "transforms/body_builder.h"

namespace tenon::core {

/// A body with what is known of its tensors, whose nodes may be replaced where they stand.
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

  /// `node` has its types resolved, and reads only earlier nodes. It takes the old one's name, and
  /// what is known of its outputs.
  void replace(NodeId id, Node node);

  /// Adds a node that replacements may read wherever they stand. Readers can then not be counted.
  Output append(Node node) { return {builder_.add(std::move(node)), 0}; }

  /// The nodes that are still needed.
  Body finish() &&;

 private:
  BodyBuilder builder_;
  std::vector<Output> results_;
  std::vector<NodeId> effects_;
};

}  // namespace tenon::core
