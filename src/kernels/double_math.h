// Vectorised loops for float64.
#pragma once

#include "base/integers.h"

namespace tenon::kernels {

/// Sets each result to `exp(x)`, within two units in the last place. `results` may be `x`.
void exponentiate(const double* x, double* results, int64_t count);

}  // namespace tenon::kernels
