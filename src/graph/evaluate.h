// Running one node.
#pragma once

#include <span>
#include <vector>

#include "graph/op_context.h"

namespace tenon::core {

/// Runs a node whose types are resolved, first preparing it again if its inputs have changed shape.
/// An error gains the node's name and its inputs' shapes.
void run_node(const Node& node, const RunPorts& ports, Preparation& preparation,
              const RunServices& services);

/// The outputs of a pure node whose types are resolved, computed once on the caller's thread.
std::vector<Tensor> evaluate(const Node& node, std::vector<Tensor> inputs);

}  // namespace tenon::core
