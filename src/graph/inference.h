// Shape inference: what can be known of a node's outputs from what is known of its inputs.
#pragma once

#include <span>
#include <vector>

#include "graph/op.h"
#include "graph/op_context.h"

namespace tenon::core {

/// The facts about the outputs of a node whose types are resolved. Small results of known inputs
/// are computed, since later shapes may depend on them. Throws if the inputs cannot suit the op.
std::vector<Fact> infer_node(const Node& node, std::span<const Fact* const> inputs);

/// Whether plans compute the type attribute `attr` of this op through float32 when it is a half
/// type.
bool upcasts_half(const Op& op, const AttrSchema& attr);

}  // namespace tenon::core
