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
/// A node with a custom gradient stays, unless it is computed from constants alone.
///
/// The body is, and stays, in dependency order. It must not write ref variables.
Body fold(Body body);

/// Only drops the control edges from nodes that are outside every branch and loop and follow no
/// effect. Inlining leaves many, and they make TensorFlow run what lies before a fed tensor.
Body drop_idle_controls(Body body);

}  // namespace tenon::core
