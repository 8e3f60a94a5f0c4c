// A plan keeps its inner values to itself. So for a tape, functions are run op by op, and branches
// and loops as they are taken. The tape then holds nothing but ops that have derivative rules.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/eager_builder.h"

namespace tenon::core {

/// Whether the node is a call, an If, a Case or a While.
bool is_unfoldable(const Node& node);

/// The results of such a node, whose ops are each given to `builder`. Gives nothing, and runs
/// nothing, for any other node and for one that only a plan can run.
std::optional<std::vector<Value>> unfold(EagerBuilder& builder, const Node& node,
                                         std::span<const Value> inputs,
                                         const FunctionLibrary& library);

}  // namespace tenon::core
