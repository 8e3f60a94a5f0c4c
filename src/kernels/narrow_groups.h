// Grouped convolutions with so few channels in a group that a matrix product for each would leave
// most of its lanes idle. Here a vector holds several groups, and a shuffle hands each lane its own
// group's input.
#pragma once

#include "kernels/convolution.h"

namespace tenon::kernels {

/// Whether at least two groups fit in a vector, or the image and the result have one channel each.
bool has_narrow_groups(const Convolution& convolution);

/// As `convolve`.
void convolve_narrow_groups(const Convolution& convolution, const float* input,
                            const RightOperand& filter, const Epilogue& epilogue, float* out,
                            const Threads& threads);

}  // namespace tenon::kernels
