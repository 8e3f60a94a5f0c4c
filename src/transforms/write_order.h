// Keeps one update of a variable from undoing another, in a run of a built graph.
#pragma once

#include <set>
#include <string>

#include "graph/body.h"
#include "graph/graph.h"

namespace tenon::core {

/// Makes each call, branch and loop wait for the writes that its arguments depend on. Once inlined,
/// it could otherwise read a variable before them.
///
/// Then throws if `body` assigns a variable and also writes it elsewhere, in such a way that the
/// assignment could discard the other write. Updates in place, such as two optimisers' steps, add
/// up in either order and are allowed. So is any pair of nodes that both came from a file, since
/// TensorFlow runs those.
///
/// `body` was cut from `graph` and is in dependency order. Its calls are not inlined yet.
void order_writes(Body& body, const Graph& graph);

/// The `variable_key` of each variable that the body, or a function that it calls, may write.
std::set<std::string> variables_written(const Body& body, const FunctionLibrary& library);

}  // namespace tenon::core
