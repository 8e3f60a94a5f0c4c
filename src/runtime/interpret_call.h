// A gradient needs a function's inner values, which a plan does not keep. So under a tape,
// functions are interpreted op by op, and branches and loops as they are taken. The tape then holds
// only ordinary ops.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/eager_builder.h"

namespace tenon::core {

/// Whether the node is a call, an If, a Case or a While.
bool calls_functions(const Node& node);

/// Runs such a node by giving each of its ops to `builder`, and returns its results. Returns
/// nothing, and runs nothing, for any other node and for a function with Switch, Merge or Enter
/// nodes.
std::optional<std::vector<Value>> interpret_call(EagerBuilder& builder, const Node& node,
                                                 std::span<const Value> inputs,
                                                 const FunctionLibrary& library);

}  // namespace tenon::core
