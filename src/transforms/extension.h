// Extending a call, a conditional or a loop for its gradient, and taking that back.
//
// A gradient gives the node other functions and more outputs (see function_gradient.h). The node
// keeps a record of each earlier form in its attributes. So a part of the graph that reads none of
// the added outputs is exported as if no gradient had been built, even after a trip through a file.
#pragma once

#include <span>
#include <vector>

#include "graph/body.h"
#include "graph/function.h"

namespace tenon::core {

/// On an extended node, the number of outputs that it had at first. Whoever waits for the node does
/// not wait for the others, so they are computed only if they are read.
inline constexpr const char* kAwaitedOutputs = "_awaited_outputs";

/// Records in `extended` the form of `node`, which has `output_count` outputs. It also sets aside
/// the attributes that do not hold for the added outputs.
void record_form(Node& extended, const Node& node, int32_t output_count,
                 const FunctionLibrary& library);

/// Gives an extended node the earliest of its forms that has the output `last_read`, and says
/// whether that changed it. A loop loses the inputs that it gained.
bool retract(Node& node, int32_t last_read);

/// Retracts the extensions that nothing in the body reads, and drops the nodes that fed those. The
/// body is, and stays, in dependency order.
Body retract_extensions(Body body);

}  // namespace tenon::core
