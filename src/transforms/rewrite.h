// Local rewrites: rules propose, and the driver copies, keeps control edges and drops what is
// unused.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "transforms/body_builder.h"

namespace tenon::core {

/// A rule's view of the body being built. It holds all the nodes before the current one, as earlier
/// rules left them, so a rule may build on the result of another.
class Rewrite {
 public:
  const Fact& fact(Output output) const { return builder_.fact(output); }
  bool is_weight(Output output) const { return builder_.is_weight(output); }
  const Node& producer(Output output) const { return builder_.node(output.node); }

  /// The producer of `output` if it is an `op` node, `output` is its first output, and nothing else
  /// reads the node or waits for it, so that a replacement may absorb it. Otherwise null.
  const Node* absorbable(Output output, std::string_view op) const;

  /// Makes the replacement wait for whatever `node` waits for.
  void wait_as(const Node& node) const {
    controls_.insert(controls_.end(), node.controls.begin(), node.controls.end());
  }

  /// Adds a node, named after the current one, and gives its first output. Attributes that the
  /// inputs reveal may be left out. Nodes that end up unused are dropped.
  Output add(std::string_view op, std::vector<Output> inputs, Attrs attrs = {});
  /// The same, for a node in another loop or branch, which waits for `controls`.
  Output add_after(std::string_view op, std::vector<Output> inputs, Attrs attrs,
                   std::vector<NodeId> controls);
  /// Makes a new node wait for all that the replacement itself must wait for.
  void guard(Output output) { guarded_.push_back(output.node); }
  Output constant(const Tensor& value);
  /// A constant in the same branch and loop as `neighbour`, where TensorFlow needs it to be.
  Output constant(const Tensor& value, Output neighbour);
  /// Says that the replacement does without `input`. It still waits for it, and so stays in the
  /// branch and the loop that `input` is in.
  void discard(Output input);

 private:
  friend class RuleDriver;

  explicit Rewrite(size_t source_size) : builder_(source_size) {}

  Output add(Node node);

  BodyBuilder builder_;
  std::vector<int> reader_counts_;
  std::string name_;
  NodeId first_new_ = 0;  // The first node of the current replacement.
  std::vector<NodeId> guarded_;
  mutable std::vector<NodeId> controls_;  // Those that the current replacement must keep.
};

/// Offered each node of `op` whose first output alone is read. It may return a value to stand for
/// that output. The node's control inputs, and those of the nodes it absorbs, pass to that value.
struct Rule {
  std::string_view op;
  std::optional<Output> (*apply)(Rewrite& rewrite, const Node& node);
};

/// One pass over a body that is in dependency order. For each node, the first rule to answer
/// counts. Weights are left alone, since they are computed only once, and so are nodes with a
/// custom gradient.
Body apply_rules(Body body, std::span<const Rule> rules);

}  // namespace tenon::core
