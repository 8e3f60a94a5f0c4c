// Batch normalisation of tensors whose channels are the axis of an `AxisSplit`.
#pragma once

#include "base/threads.h"
#include "tensor/shapes.h"

namespace tenon::kernels {

/// `(x - centre) * factor + offset`, with an entry in each array for each channel.
struct ChannelAffine {
  const float* centre;
  const float* factor;
  const float* offset;
};

/// `y` may be `x`.
void apply_affine(AxisSplit split, ChannelAffine affine, const float* x, float* y,
                  const Threads& threads);

/// Each channel's sum.
void sum_channels(AxisSplit split, const float* x, double* sums, const Threads& threads);

/// Each channel's sum of `(x - centre)` squared.
void sum_squared_deviations(AxisSplit split, const float* x, const float* centre, double* sums,
                            const Threads& threads);

/// Each channel's sum of `weights * (x - centre)`.
void sum_weighted_deviations(AxisSplit split, const float* weights, const float* x,
                             const float* centre, double* sums, const Threads& threads);

}  // namespace tenon::kernels
