#pragma once

#include <span>

#include "graph/body.h"
#include "graph/graph.h"

namespace tenon::core {

/// A tensor that the caller provides. It becomes an `_Arg`.
struct CutFeed {
  Output tensor;
  DType dtype;
  Shape shape = Shape::unknown();
};

/// The part of a graph that lies between the feeds and the fetches and targets, in dependency
/// order.
Body cut(const Graph& graph, std::span<const CutFeed> feeds, std::span<const Output> fetches,
         std::span<const NodeId> targets);

/// The nodes that the results and effects need, in dependency order: each comes after its inputs,
/// back edges apart. Throws if there is a cycle that is not a loop.
Body prune(Body body);

/// Appends a node, and gives its first output.
Output append(Body& body, Node node);

/// The node that stands for a body's argument.
Node make_argument(int64_t index, DType dtype);

}  // namespace tenon::core
