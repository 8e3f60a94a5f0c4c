#include "models/dominators.h"

#include <optional>

namespace tenon::core {

Dominators::Dominators(const Graph& graph, const Topology& topology,
                       const std::vector<bool>& included, const std::vector<bool>& is_start)
    : positions_(graph.size()), dominators_(graph.size()), roots_(graph.size(), kNoNode) {
  int position = 0;
  for (const NodeId id : topology.order()) {
    positions_[id] = ++position;
    roots_[id] = id;
    if (!included[id] || is_start[id]) continue;
    std::optional<Output> common;
    for (const Output input : graph[id].inputs) {
      if (input.node == kNoNode || !included[input.node]) continue;
      const bool is_back_edge = positions_[input.node] == 0;
      common = is_back_edge ? Output() : meet(common.value_or(input), input);
    }
    dominators_[id] = common.value_or(Output());
    if (dominators_[id].node != kNoNode) roots_[id] = roots_[dominators_[id].node];
  }
}

Output Dominators::meet(Output a, Output b) const {
  for (int step = 0; step < kMostSteps && a.node != kNoNode && b.node != kNoNode; ++step) {
    if (a == b) return a;
    Output& later = positions_[a.node] > positions_[b.node] ? a : b;
    later = dominators_[later.node];
  }
  return {};
}

}  // namespace tenon::core
