// Convolutions and matrix products with weights in bfloat16 or int8. Sums are taken in float32 or
// int32. Inputs and results are float32, or bfloat16 if the microkernel reads that.
//
// For int8, each row of the input is quantised by its own range, as it comes. Where a window covers
// several pixels, each image is. So no result depends on the rest of its batch. A row or an image
// that holds an infinity or a NaN gives NaN throughout.
#pragma once

#include "kernels/convolution.h"
#include "kernels/low_precision/activations.h"
#include "kernels/low_precision/matrix.h"

namespace tenon::kernels::low_precision {

/// Whether each window is one pixel of the image, so that no image need be converted as a whole.
inline bool converts_by_pixel(const Convolution& convolution) {
  return convolution.window.taps() == 1 && !convolution.is_padded();
}

/// The convolution has one group. A matrix product is a pointwise one. The residual may be `out`.
void convolve(const Convolution& convolution, Input input, const Matrix& weights,
              const Epilogue& epilogue, Output out, const Threads& threads);

}  // namespace tenon::kernels::low_precision
