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

}  // namespace tenon::core
