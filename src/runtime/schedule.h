#pragma once

#include <vector>

#include "graph/body.h"

namespace tenon::core {

/// A node, or one of the brackets around the nodes of a loop.
struct Turn {
  enum class Kind : uint8_t { kNode, kLoopBegin, kLoopEnd };

  Kind kind;
  NodeId node = kNoNode;
};

/// An order in which to run the nodes that `is_outside` does not mark; those are visible
/// everywhere.
///
/// Each loop's nodes stand together, with its Enters before them and its NextIterations last. Apart
/// from that the body's order is kept, except that a write waits for as long as there is other
/// work, so that reads which nothing orders see the old value, as they nearly always do in
/// TensorFlow.
std::vector<Turn> schedule(const Body& body, const std::vector<bool>& is_outside);

}  // namespace tenon::core
