#pragma once

#include "graph/body.h"
#include "graph/function.h"
#include "transforms/hoist.h"

namespace tenon::core {

/// Brings a body that is in dependency order to the one form that plans are made from: calls
/// inlined, refs read, half types upcast, weights hoisted and types resolved.
Body lower(Body body, const FunctionLibrary& library, Tables tables = Tables::kLeave);

}  // namespace tenon::core
