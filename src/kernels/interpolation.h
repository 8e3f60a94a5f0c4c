// Making pixels from the pixels around them. A pixel is `channels` neighbouring floats.
#pragma once

#include <span>

#include "base/integers.h"

namespace tenon::kernels {

/// A place among four pixels.
struct BilinearSample {
  const float* upper_left;
  const float* lower_left;
  int64_t to_right;  // In floats.
  /// The shares of the right pixels, and of the lower ones.
  float across;
  float down;
};

struct InterpolationLoops {
  void (*bilinear)(const BilinearSample& sample, int64_t channels, float* out);
  /// Sums neighbouring pixels from `first` on, one for each weight.
  void (*weighted_sum)(std::span<const float> weights, const float* first, int64_t channels,
                       float* out);
};

/// Those for the best SIMD target.
InterpolationLoops interpolation_loops();

}  // namespace tenon::kernels
