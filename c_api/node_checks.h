// What TF_FinishOperation refuses.
#pragma once

#include "ops/emit/graph_builder.h"

namespace tenon::c_api {

/// Throws if TensorFlow would refuse to add this node, whose op is registered or a function.
///
/// Tenon's own builder is stricter: it refuses all that could never run. Clients count on
/// TensorFlow leaving much of that to a run that needs the node, so where it is not certain that
/// TensorFlow refuses a node, this accepts it.
void check_new_node(core::GraphBuilder& builder, core::Node& node);

}  // namespace tenon::c_api
