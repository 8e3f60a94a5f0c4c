#pragma once

#include "graph/body.h"
#include "graph/function.h"

namespace tenon::core {

/// What becomes of If, Case and While.
enum class ControlFlow : uint8_t { kLower, kKeep };

/// Replaces calls with the functions' bodies, If and Case with Switch and Merge, and While with a
/// frame, so that one set of later passes and one executor serve both styles of control flow. Only
/// a call by which a function recurses is left. A call that cannot be made gets a fault.
Body inline_calls(Body body, const FunctionLibrary& library,
                  ControlFlow control_flow = ControlFlow::kLower);

/// Whether `inline_calls` replaces the node, unless it recurses.
bool is_inlined(const Node& node, const FunctionLibrary& library, ControlFlow control_flow);

/// Gives the attribute placeholders in a function's node the values that its call has for them.
void bind_attrs(Node& node, const Attrs& bound);

/// Whether a function's node runs though nothing waits for it, if the function is used as an op.
bool runs_in_direct_call(const Node& node);

}  // namespace tenon::core
