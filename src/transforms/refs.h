#pragma once

#include "graph/body.h"

namespace tenon::core {

/// Makes ref variables work as resource variables do: a ref travels as a handle, and a `_ReadRef`
/// goes before each consumer that wants its value. The body is, and stays, in dependency order.
///
/// TensorFlow's Identity, Switch and Enter hand on a variable's very buffer, so their consumers see
/// later updates. Here they hand on the ref, to the same effect.
Body read_refs(Body body);

}  // namespace tenon::core
