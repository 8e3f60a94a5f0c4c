#pragma once

#include <string_view>

#include "graph/graph.h"

namespace tenon::core {

/// Marks the variables that a MetaGraphDef says are not trainable, by its collections or by its
/// object graph. `graph` was decoded from it.
void mark_untrainable_variables(std::string_view meta_graph, Graph& graph);

}  // namespace tenon::core
