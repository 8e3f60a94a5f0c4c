#pragma once

#include "graph/body.h"
#include "graph/function.h"

namespace tenon::core {

/// A body that gives the same results with less work, for `extract` to make a graph of. Calls are
/// inlined; If, Case and While stay, and so do the functions that they run. A placeholder's default
/// and its first dimension are not relied on, since a run may feed others.
///
/// A body that may write ref variables is left as it is: there even an Identity decides which value
/// a node sees.
Body simplify(Body body, FunctionLibrary& library);

}  // namespace tenon::core
