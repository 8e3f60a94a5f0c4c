// Pooling over channels-last images. Windows have no dilation, and each covers some input.
#pragma once

#include "base/threads.h"
#include "kernels/window.h"

namespace tenon::kernels {

/// Steps through a batch's output pixels, and tells which input pixels each one covers.
class PoolCursor {
 public:
  PoolCursor(const Window& window, int64_t output_pixel) : window_(window) {
    for (int axis = 2; axis >= 0; --axis) {
      move_to(axis, output_pixel % window.axes[axis].output);
      output_pixel /= window.axes[axis].output;
    }
    image_ = output_pixel;
  }

  /// How many output pixels, from this one on, have whole windows that lie one pixel apart. It is
  /// at least 1.
  int64_t sliding_pixels() const {
    const WindowAxis& width = window_.width();
    if (width.stride != 1 || columns() != width.size) return 1;
    return std::min(width.output - at_[2], width.input - width.size - first_[2] + 1);
  }

  /// `count` does not go beyond the end of the line.
  void advance(int64_t count = 1) {
    at_[2] += count - 1;
    for (int axis = 2; axis >= 0; --axis) {
      const bool wraps = at_[axis] + 1 == window_.axes[axis].output;
      move_to(axis, wraps ? 0 : at_[axis] + 1);
      if (!wraps) return;
    }
    ++image_;
  }

  /// The covered pixels are `planes` times `rows` runs of `columns` neighbours.
  int64_t planes() const { return count_[0]; }
  int64_t rows() const { return count_[1]; }
  int64_t columns() const { return count_[2]; }
  bool meets_padding() const { return pixel_count() < window_.taps(); }
  int64_t pixel_count() const { return planes() * rows() * columns(); }

  /// The first pixel of a run, counted from the start of the batch.
  int64_t run_start(int64_t plane, int64_t row) const {
    const int64_t z = image_ * window_.depth().input + first_[0] + plane;
    return (z * window_.height().input + first_[1] + row) * window_.width().input + first_[2];
  }

  template <class Visit>
  void for_each_pixel(const Visit& visit) const {
    for (int64_t plane = 0; plane < planes(); ++plane) {
      for (int64_t row = 0; row < rows(); ++row) {
        for (int64_t column = 0; column < columns(); ++column) {
          visit(run_start(plane, row) + column);
        }
      }
    }
  }

 private:
  void move_to(int axis, int64_t at) {
    const WindowAxis& along = window_.axes[axis];
    const int64_t start = along.position(at, 0);
    at_[axis] = at;
    first_[axis] = std::max<int64_t>(start, 0);
    count_[axis] = std::min(start + along.size, along.input) - first_[axis];
  }

  const Window& window_;
  int64_t image_ = 0;
  std::array<int64_t, 3> at_ = {};
  std::array<int64_t, 3> first_ = {};
  std::array<int64_t, 3> count_ = {};
};

/// As in TensorFlow, NaN is passed over, and no result is below the lowest finite number.
void max_pool(const Window& window, int64_t channels, const float* in, float* out,
              const Threads& threads);

/// The same, as if the padding were zeros.
void max_pool_with_zeros(const Window& window, int64_t channels, const float* in, float* out,
                         const Threads& threads);

/// Either of those, for at least 16 channels of bfloat16.
void max_pool_bfloat16(const Window& window, int64_t channels, bool with_zeros, const uint16_t* in,
                       uint16_t* out, const Threads& threads);

/// Gives each pooled element's gradient to the first largest element that it covers.
void max_pool_gradient(const Window& window, int64_t channels, const float* in,
                       const float* out_gradient, float* in_gradient, const Threads& threads);

/// Padding does not count towards an average.
void average_pool(const Window& window, int64_t channels, const float* in, float* out,
                  const Threads& threads);

}  // namespace tenon::kernels
