// The init op of a merged graph.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// Gathers the parts' init ops under one node. They run together, so where one needs what another
/// sets up, the nodes in between are copied, and the copies wait. The originals cannot wait, since
/// every run of the graph would then set it up again.
class MergedInit {
 public:
  explicit MergedInit(Graph& merged) : graph_(merged) {}

  /// For a part whose nodes were just added, from `first` on. `init_op` is a node of `part`, or
  /// `kNoNode` if the part's initializers stand for it.
  void add_part(const Graph& part, NodeId first, NodeId init_op);
  /// Says that the merged graph is fed at this node, which must therefore not be copied.
  void note_input(NodeId id) { inputs_.insert(id); }
  /// Adds the node "merged_init".
  NodeId finish() &&;

 private:
  struct Part {
    NodeId first;
    std::vector<NodeId> init_ops = {};
    /// A NoOp that waits for those, once a copy needs it.
    NodeId done = kNoNode;
  };

  std::vector<NodeId> ordered_initializers(const Graph& part, NodeId first);
  NodeId after_earlier_parts(NodeId init_op);
  bool is_shared(NodeId id) const;
  NodeId done_for(NodeId id);

  Graph& graph_;
  std::vector<Part> parts_;
  std::unordered_set<NodeId> inputs_;
  /// For a node that a later part's init op needs, its copy that waits for its own part's init ops.
  std::unordered_map<NodeId, NodeId> waiting_copies_;
};

}  // namespace tenon::core
