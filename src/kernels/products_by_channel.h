// The inner loop of a depthwise convolution's gradients.
#pragma once

#include "base/integers.h"

namespace tenon::kernels {

/// Pixels of adjacent channels, `step` floats apart. With a step of zero they are all one pixel.
template <class Float>
struct Pixels {
  Float* data;
  int64_t step;
};

/// `sums += a * b`, for each channel of `count` pixels.
void add_products(Pixels<float> sums, Pixels<const float> a, Pixels<const float> b, int64_t count,
                  int64_t channels);

}  // namespace tenon::kernels
