// Where the ways through a part of a graph come together.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "models/topology.h"

namespace tenon::core {

/// A node's dominator is the last tensor that every way from the starts to the node passes through.
/// That makes trees, whose roots are the starts and the nodes where ways from several of them meet.
class Dominators {
 public:
  /// How far to climb a tree in one search, so that a search for each node stays linear in all.
  static constexpr int kMostSteps = 256;

  Dominators() = default;
  /// Only the nodes that are `included` count.
  Dominators(const Graph& graph, const Topology& topology, const std::vector<bool>& included,
             const std::vector<bool>& is_start);

  /// It has no node for a root.
  Output of(NodeId id) const { return dominators_[id]; }
  NodeId root_of(NodeId id) const { return roots_[id]; }
  /// The last tensor that is or dominates both. It has no node if there is none nearby.
  Output meet(Output a, Output b) const;

 private:
  std::vector<int> positions_;  // In the topology's order, from 1.
  std::vector<Output> dominators_;
  std::vector<NodeId> roots_;
};

}  // namespace tenon::core
