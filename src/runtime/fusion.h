#pragma once

#include "graph/body.h"

namespace tenon::core {

/// Folds and fuses neighbouring ops, and arranges for their weights to be packed. The body is in
/// dependency order, with calls inlined and weights hoisted. Nothing is known of its arguments'
/// shapes.
Body fuse(Body body);

}  // namespace tenon::core
