#pragma once

#include "graph/body.h"
#include "graph/environment.h"
#include "graph/function.h"

namespace tenon::core {

/// Turns variables into constants that hold the values they have in `resources`. Those that the
/// body may write stay as they are. Calls, branches and loops are inlined, and devices cleared.
/// The body is, and stays, in dependency order.
///
/// Throws `Code::kFailedPrecondition` for a variable that has no value.
Body freeze(Body body, FunctionLibrary& library, Resources& resources);

}  // namespace tenon::core
