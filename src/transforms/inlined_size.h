#pragma once

#include "transforms/inline.h"

namespace tenon::core {

/// The fewest nodes that `body` comes to once its calls are inlined, or 2^61 if that is less. It
/// looks at each function only once, however often that is called.
int64_t inlined_size(const Body& body, const FunctionLibrary& library, ControlFlow control_flow);

}  // namespace tenon::core
