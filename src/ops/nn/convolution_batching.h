// The batching rules of convolutions and their gradient ops.
#pragma once

#include "ops/nn/convolution_plan.h"
#include "ops/vmap.h"

namespace tenon::core {

void vmap_convolution(Vmap& op, FilterKind kind);
void vmap_input_gradient(Vmap& op, FilterKind kind);
void vmap_filter_gradient(Vmap& op, FilterKind kind);

}  // namespace tenon::core
