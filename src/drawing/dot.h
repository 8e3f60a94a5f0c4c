// Drawing graphs in Graphviz's DOT language.
#pragma once

#include <string>

#include "drawing/diagram.h"
#include "ops/emit/graph_builder.h"
#include "runtime/evaluator.h"

namespace tenon::core {

/// A picture for people: the flow of data from inputs to outputs, with shapes on its arrows.
std::string to_dot(const Graph& graph, const DrawOptions& options);

/// Every node, with what is known of it before the graph runs. Functions are not opened.
std::string to_dot(GraphBuilder& builder);
/// The nodes that the evaluator uses, with their status.
std::string to_dot(GraphBuilder& builder, Evaluator& evaluator);

/// "valid, kept, block 0, 1 run".
std::string describe(const ValueStatus& status);

}  // namespace tenon::core
