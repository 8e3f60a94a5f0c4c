#pragma once

#include "graph/body.h"
#include "tenon/precision.h"

namespace tenon::core {

/// Folds and fuses neighbouring ops, and arranges for their weights to be packed. The body is in
/// dependency order, with calls inlined and weights hoisted.
Body fuse(Body body, Precision precision);

}  // namespace tenon::core
