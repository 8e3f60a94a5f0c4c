// Winograd's F(2x4, 3x3), which computes 2 x 4 outputs with 24 multiplications in place of 72.
//
// Where neighbouring pixels are of like size, it rounds about as the direct sum does. F(4x4, 3x3)
// would save a quarter more, at twice the error.
#pragma once

#include "kernels/convolution.h"

namespace tenon::kernels {

/// A tile's outputs, and the inputs that they read.
inline constexpr int kWinogradHeight = 2;
inline constexpr int kWinogradWidth = 4;
inline constexpr int kWinogradRows = kWinogradHeight + 2;
inline constexpr int kWinogradColumns = kWinogradWidth + 2;

/// Whether the method serves the filter and its steps at all, whatever the images.
bool suits_winograd(const Convolution& convolution);

/// Whether the method applies, and saves enough to be worth its larger filter.
bool winograd_wins(const Convolution& convolution);

/// The number of floats that `pack_for_winograd` writes.
int64_t winograd_filter_size(const Convolution& convolution);

/// Transforms a filter that is packed as `convolve` takes it, and packs the result.
void pack_for_winograd(const Convolution& convolution, Panels direct, float* packed,
                       const Threads& threads);

/// The method would spread an infinity, a NaN or the rounding error of a huge input to outputs that
/// do not depend on them. Each tile where that may have happened is summed again with the `direct`
/// filter. The residual may not be `out`.
void convolve_winograd(const Convolution& convolution, const float* input, const float* packed,
                       Panels direct, const Epilogue& epilogue, float* out, const Threads& threads);

}  // namespace tenon::kernels
