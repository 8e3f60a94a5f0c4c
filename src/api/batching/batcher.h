// Turning the body of a function for one example into code for a batch. The rules of single ops,
// and the terms, are those of ops/vmap.h.
#pragma once

#include <vector>

#include "graph/body.h"
#include "ops/emit/graph_builder.h"
#include "ops/vmap.h"

namespace tenon::core {

/// Adds to `builder` a call of the batched form of `body`, and gives its results, or its effect if
/// there are none. At least one argument is batched. `library` has the functions that `body` calls.
/// The results that `is_stacked` marks are batched, and the others must not depend on the example.
std::vector<Value> call_batched(GraphBuilder& builder, Body body, const FunctionLibrary& library,
                                const std::vector<Mapped>& arguments,
                                const std::vector<bool>& is_stacked);

}  // namespace tenon::core
