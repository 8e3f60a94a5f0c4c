// A graph's edges in the direction in which values flow, and what follows from them.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "graph/graph.h"

namespace tenon::core {

/// The graph must outlive it, and keep its edges.
class Topology {
 public:
  explicit Topology(const Graph& graph);

  /// The nodes that read one of this node's outputs, once for each edge.
  std::span<const NodeId> readers(NodeId id) const { return readers_[id]; }
  /// Whether no node reads this one or waits for it.
  bool is_sink(NodeId id) const { return readers_[id].empty() && waiters_[id].empty(); }

  /// Each node after its inputs, the back edges of loops apart, and otherwise as early as the graph
  /// lists it. A cycle that is no loop is left out, with all that follows it.
  std::span<const NodeId> order() const { return order_; }

  /// Whether the node's outputs lie in a dataflow branch or loop, so that a run may give them no
  /// value or many.
  bool is_nested(NodeId id) const { return depths_[id] > 0; }

  using Test = FunctionRef<bool(NodeId)>;
  enum class Edges : uint8_t { kData, kAll };
  /// Flags the nodes that `is_start` picks, and the nodes that they reach by way of those that
  /// `may_pass` allows.
  std::vector<bool> descendants(Test is_start, Test may_pass, Edges edges = Edges::kData) const;
  /// The same against the flow, along data edges, through any node.
  std::vector<bool> data_ancestors(Test is_start) const;

 private:
  void sort();
  void measure_depths();

  const Graph& graph_;
  std::vector<std::vector<NodeId>> readers_;
  std::vector<std::vector<NodeId>> waiters_;
  std::vector<NodeId> order_;
  std::vector<int> depths_;
};

}  // namespace tenon::core
