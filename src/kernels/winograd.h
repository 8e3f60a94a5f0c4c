// Winograd's F(2x4, 3x3), which computes 2 x 4 outputs with 24 multiplications in place of 72.
//
// It rounds about as the direct sum does. F(4x4, 3x3) would save a quarter more, at twice the
// error.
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

/// Transforms and packs a filter, with each output channel multiplied by its entry in `scales`.
Tensor pack_for_winograd(const Convolution& convolution, const float* filter, const float* scales,
                         const Threads& threads);

/// Returns false, with `out` unspecified, if it meets an infinity or NaN, which it would spread to
/// outputs that do not depend on them. The residual may not be `out`.
bool convolve_winograd(const Convolution& convolution, const float* input, const float* packed,
                       const Epilogue& epilogue, float* out, const Threads& threads);

}  // namespace tenon::kernels
