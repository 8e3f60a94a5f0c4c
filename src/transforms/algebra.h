#pragma once

#include "graph/body.h"

namespace tenon::core {

/// One pass of algebraic rules. They keep dtypes, broadcasting, NaN, infinity and the sign of zero.
/// Only folding a batch norm into a convolution rounds differently. The body is, and stays, in
/// dependency order. It must not write ref variables.
Body apply_algebra(Body body);

}  // namespace tenon::core
