#pragma once

#include "graph/body.h"

namespace tenon::core {

/// Throws unless every node of a lowered body can run. The error lists all the unsupported ops, or
/// else gives the first fault, or else lists all the placeholders that were not fed.
void check_runnable(const Body& body);

}  // namespace tenon::core
