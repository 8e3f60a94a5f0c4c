// The geometry that convolution and pooling share.
#pragma once

#include <algorithm>
#include <array>

#include "base/integers.h"

namespace tenon::kernels {

/// How a window slides along one axis. Tap `t` of output `o` reads `position(o, t)`, which is
/// padding if it lies outside `[0, input)`. No position overflows.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;

  int64_t position(int64_t at, int64_t tap) const {
    return at * stride - pad_before + tap * dilation;
  }
  /// The taps of output `at` that are not padding run from `first_tap` up to `end_tap`.
  int64_t first_tap(int64_t at) const { return taps_before(at, 0); }
  int64_t end_tap(int64_t at) const { return taps_before(at, input); }

 private:
  int64_t taps_before(int64_t at, int64_t limit) const {
    const int64_t distance = std::max<int64_t>(limit - position(at, 0), 0);
    return std::min(size, dilation == 1 ? distance : ceil_div(distance, dilation));
  }
};

/// A window that slides over images laid out as [batch, depth, height, width, channels]. Images
/// with fewer spatial axes leave the leading ones at their defaults.
struct Window {
  int64_t batch = 1;
  std::array<WindowAxis, 3> axes = {};

  const WindowAxis& depth() const { return axes[0]; }
  const WindowAxis& height() const { return axes[1]; }
  const WindowAxis& width() const { return axes[2]; }

  /// These count within one image.
  int64_t input_pixels() const { return depth().input * height().input * width().input; }
  int64_t output_pixels() const { return depth().output * height().output * width().output; }
  int64_t taps() const { return depth().size * height().size * width().size; }
};

}  // namespace tenon::kernels
