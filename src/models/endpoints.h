// Where a graph that has no signature seems to begin and end.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "models/model.h"
#include "models/open_inputs.h"

namespace tenon::core {

/// The tensors that look like the graph's results: those that nothing uses, without the leftovers
/// of saving, input pipelines and control flow. In a training graph they are the tensors that need
/// no labels: those that nothing uses, and those that lead into the loss.
std::vector<Output> likely_outputs(const Graph& graph);

/// Those tensors, and the `open_inputs` that they require. The keys are their names, without ":0".
Signature likely_signature(const Graph& graph);

/// One for a node whose op is unknown or whose attributes are damaged.
int output_count(const Node& node);

}  // namespace tenon::core
