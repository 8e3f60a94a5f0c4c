// Questions about elements, whose answers are booleans.
#pragma once

#include "tenon/math.h"

namespace tenon {

/// Whether any element along the axes is true, and whether all are. A number is true unless it is
/// zero.
Value any(const Value& x, const ReduceOptions& options = {});
Value all(const Value& x, const ReduceOptions& options = {});

// Integers and booleans are always finite. A complex number is NaN or infinite if either part is.
Value isnan(const Value& x);
Value isinf(const Value& x);
Value isfinite(const Value& x);

}  // namespace tenon
