#include "models/topology.h"

#include <algorithm>
#include <functional>
#include <queue>

#include "ops/flow/control.h"

namespace tenon::core {

Topology::Topology(const Graph& graph)
    : graph_(graph), readers_(graph.size()), waiters_(graph.size()), depths_(graph.size()) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Output input : graph[id].inputs) {
      if (input.node != kNoNode) readers_[input.node].push_back(id);
    }
    for (const NodeId control : graph[id].controls) {
      if (control != kNoNode) waiters_[control].push_back(id);
    }
  }
  sort();
  measure_depths();
}

void Topology::sort() {
  const auto for_each_follower = [&](NodeId id, FunctionRef<void(NodeId)> visit) {
    for (const NodeId reader : readers_[id]) {
      if (!is_back_edge(graph_[id], graph_[reader])) visit(reader);
    }
    for (const NodeId waiter : waiters_[id]) visit(waiter);
  };
  std::vector<int> awaited(graph_.size());
  for (NodeId id = 0; id < graph_.size(); ++id) {
    for_each_follower(id, [&](NodeId follower) { ++awaited[follower]; });
  }
  std::priority_queue<NodeId, std::vector<NodeId>, std::greater<>> ready;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (awaited[id] == 0) ready.push(id);
  }
  while (!ready.empty()) {
    order_.push_back(ready.top());
    ready.pop();
    for_each_follower(order_.back(), [&](NodeId follower) {
      if (--awaited[follower] == 0) ready.push(follower);
    });
  }
}

/// A branch is one level, from its Switch to its Merge. A loop is two, of which its Enter opens one
/// and its Switch the other.
void Topology::measure_depths() {
  for (const NodeId id : order_) {
    const Node& node = graph_[id];
    int depth = 0;
    bool has_back_edge = false;
    for (const Output input : node.inputs) {
      if (input.node == kNoNode) continue;
      depth = std::max(depth, depths_[input.node]);
      has_back_edge |= is_back_edge(graph_[input.node], node);
    }
    for (const NodeId control : node.controls) {
      if (control != kNoNode) depth = std::max(depth, depths_[control]);
    }
    const Flow flow = flow_of(node);
    if (flow == Flow::kSwitch || flow == Flow::kEnter) ++depth;
    if (flow == Flow::kMerge && !has_back_edge) --depth;
    if (flow == Flow::kExit) depth -= 2;
    depths_[id] = std::max(depth, 0);
  }
}

std::vector<bool> Topology::descendants(Test is_start, Test may_pass, Edges edges) const {
  std::vector<bool> is_reached(graph_.size());
  std::vector<NodeId> pending;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    is_reached[id] = is_start(id);
    if (is_reached[id]) pending.push_back(id);
  }
  const auto reach = [&](std::span<const NodeId> followers) {
    for (const NodeId id : followers) {
      if (is_reached[id] || !may_pass(id)) continue;
      is_reached[id] = true;
      pending.push_back(id);
    }
  };
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    reach(readers_[id]);
    if (edges == Edges::kAll) reach(waiters_[id]);
  }
  return is_reached;
}

std::vector<bool> Topology::data_ancestors(Test is_start) const {
  std::vector<bool> is_reached(graph_.size());
  std::vector<NodeId> pending;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (is_start(id)) pending.push_back(id);
  }
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (id == kNoNode || is_reached[id]) continue;
    is_reached[id] = true;
    for (const Output input : graph_[id].inputs) pending.push_back(input.node);
  }
  return is_reached;
}

}  // namespace tenon::core
