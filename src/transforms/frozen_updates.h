#pragma once

#include "graph/body.h"

namespace tenon::core {

/// TensorFlow's tools for freezing turn a batch norm's moving averages into constants, but leave
/// the ops that update them, so that TensorFlow itself cannot load the result. This makes those ops
/// change nothing: one that has an output still gives the updated value. The body is in dependency
/// order.
void drop_frozen_updates(Body& body);

}  // namespace tenon::core
