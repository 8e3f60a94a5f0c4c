// Follows vectors of sizes of which only some are known, as when a graph takes its batch size from
// one tensor's shape and spells out the rest.
#pragma once

#include <span>
#include <vector>

#include "graph/op_context.h"

namespace tenon::core {

/// Sharpens `outputs`, which the node's own rule inferred. `partial_inputs` has for each input what
/// this returned for it, if anything. Returns one such tensor for each output, or none at all.
std::vector<Tensor> follow_sizes(const Node& node, std::span<const Fact* const> inputs,
                                 std::span<const Tensor> partial_inputs,
                                 std::vector<Fact>& outputs);

}  // namespace tenon::core
