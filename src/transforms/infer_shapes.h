#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/op_context.h"

namespace tenon::core {

struct ShapedFeed {
  Output tensor;
  Shape shape;
};

/// What can be known of `fetches` without running the graph. Placeholders that are not among
/// `feeds` have the shapes they declare. Calls are looked into; what cannot be worked out is
/// unknown.
std::vector<Fact> infer_shapes(const Graph& graph, std::span<const ShapedFeed> feeds,
                               std::span<const Output> fetches);

}  // namespace tenon::core
