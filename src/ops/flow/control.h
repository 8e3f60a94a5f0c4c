#pragma once

#include <cstdint>

#include "graph/node.h"

namespace tenon::core {

/// The part that a node plays in dataflow branches and loops. A Ref op plays that of its plain
/// twin.
enum class Flow : uint8_t {
  kNone,
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
  kControlTrigger,
};

Flow flow_of(const Node& node);

/// Whether the node is an Enter whose value serves every iteration.
bool is_constant_enter(const Node& node);

/// Whether `consumer` reads `producer`'s value from the previous iteration.
bool is_back_edge(const Node& producer, const Node& consumer);

/// A condition as If and While read it: a scalar is true unless it is zero or the empty string, and
/// any other tensor is true if it has elements.
bool is_true(const Tensor& condition);

}  // namespace tenon::core
