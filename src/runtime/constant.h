#pragma once

#include "ops/emit/graph_builder.h"

namespace tenon::core {

/// The value of a tensor that comes from constants and known shapes alone, through pure ops.
/// Otherwise an invalid tensor. It may share its elements with the graph.
Tensor constant_value(GraphBuilder& builder, Output output);

}  // namespace tenon::core
