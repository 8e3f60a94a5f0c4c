#pragma once

#include "kernels/low_precision/microkernel.h"

namespace tenon::kernels::low_precision {

/// The microkernel for Intel's Advanced Matrix Extensions. It exists only on x86-64.
const Microkernel& amx_microkernel(Precision precision);

}  // namespace tenon::kernels::low_precision
