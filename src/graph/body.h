#pragma once

#include <vector>

#include "graph/node.h"

namespace tenon::core {

/// A computation that stands alone: a function's body, or the part of a graph that one run needs.
/// Its arguments are `_Arg` nodes, whose `index` attribute gives their position. Names need not be
/// unique, and serve only for messages and for state that belongs to a node.
struct Body {
  std::vector<Node> nodes = {};
  std::vector<Output> results = {};
  /// Nodes that must run though no result needs them.
  std::vector<NodeId> effects = {};
};

}  // namespace tenon::core
