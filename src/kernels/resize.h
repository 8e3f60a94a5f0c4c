// Resizing batches of images laid out as [batch, height, width, channels].
//
// The sizes are those of the tensors, none of which is empty. Positions are worked out in float32,
// as TensorFlow's are, since their rounding decides which pixel is read.
#pragma once

#include "base/threads.h"
#include "tenon/tensor.h"

namespace tenon::kernels {

/// How the pixels of an image and of its resized form are laid over each other.
enum class PixelAlignment : uint8_t {
  kTopLeft,  // The first pixels coincide.
  kCorners,  // So do the last.
  kCentres,  // The images' edges coincide, and each pixel stands for its centre.
};

/// For any plain dtype.
void resize_nearest(const Tensor& in, PixelAlignment alignment, Tensor& out,
                    const Threads& threads);

/// From any real dtype to float32.
void resize_bilinear(const Tensor& in, PixelAlignment alignment, Tensor& out,
                     const Threads& threads);
void resize_bicubic(const Tensor& in, PixelAlignment alignment, Tensor& out,
                    const Threads& threads);
void resize_area(const Tensor& in, PixelAlignment alignment, Tensor& out, const Threads& threads);

/// From the gradient of a resized image to that of the original, in float32 or float64.
void resize_nearest_gradient(const Tensor& in, PixelAlignment alignment, Tensor& out,
                             const Threads& threads);
void resize_bilinear_gradient(const Tensor& in, PixelAlignment alignment, Tensor& out,
                              const Threads& threads);

}  // namespace tenon::kernels
