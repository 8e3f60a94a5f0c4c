// Loops of training that add to arrays in place.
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

struct AdamRates {
  /// With the bias already corrected.
  float learning_rate;
  float beta1;
  float beta2;
  float epsilon;
};

/// One step of Adam's method, in a single pass.
void adam_step(AdamRates rates, const float* gradient, float* weights, float* mean, float* squares,
               int64_t count);

}  // namespace tenon::kernels
