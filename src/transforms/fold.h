#pragma once

#include "graph/body.h"

namespace tenon::core {

/// Removes the work that a body need not do each time it runs. Every node stays in its own branch
/// and loop, as TensorFlow requires.
///
/// - Identities are bypassed, and control edges that decide nothing are dropped.
/// - A pure node whose outputs are known becomes constants, unless it fails or they are large.
/// - Pure nodes with the same op, attributes, inputs and control inputs become one.
///
/// The body is, and stays, in dependency order. It must not write ref variables.
Body fold(Body body);

}  // namespace tenon::core
