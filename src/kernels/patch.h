#pragma once

#include <array>

#include "kernels/window.h"

namespace tenon::kernels {

/// Counts through the places of a block with three axes, and on through further such blocks.
class Odometer {
 public:
  Odometer(const std::array<int64_t, 3>& sizes, int64_t index) : sizes_(sizes) {
    for (int axis = 2; axis >= 0 && index != 0; --axis) {
      place_[axis] = index % sizes[axis];
      index /= sizes[axis];
    }
    block_ = index;
  }

  int64_t block() const { return block_; }
  int64_t operator[](int axis) const { return place_[axis]; }

  /// `step` does not go beyond the end of the last axis.
  void advance(int64_t step = 1) {
    place_[2] += step;
    if (place_[2] < sizes_[2]) return;
    place_[2] = 0;
    if (++place_[1] < sizes_[1]) return;
    place_[1] = 0;
    if (++place_[0] < sizes_[0]) return;
    place_[0] = 0;
    ++block_;
  }

 private:
  std::array<int64_t, 3> sizes_;
  std::array<int64_t, 3> place_ = {};
  int64_t block_;
};

/// Counts output pixels through the whole batch.
inline Odometer output_pixel(const Window& window, int64_t index) {
  return {{window.depth().output, window.height().output, window.width().output}, index};
}

inline Odometer window_tap(const Window& window, int64_t index) {
  return {{window.depth().size, window.height().size, window.width().size}, index};
}

/// The window of one output pixel.
class Patch {
 public:
  static constexpr int64_t kPadding = -1;

  Patch() = default;
  Patch(const Window& window, const Odometer& pixel) : image_(pixel.block()) {
    for (int axis = 0; axis < 3; ++axis) corner_[axis] = window.axes[axis].position(pixel[axis], 0);
  }

  int64_t left() const { return corner_[2]; }

  /// The pixel that a tap reads, counted through the whole batch, or `kPadding`.
  int64_t input_pixel(const Window& window, const Odometer& tap) const {
    int64_t pixel = image_;
    bool is_inside = true;
    for (int axis = 0; axis < 3; ++axis) {
      const WindowAxis& along = window.axes[axis];
      const int64_t position = corner_[axis] + tap[axis] * along.dilation;
      is_inside &= static_cast<uint64_t>(position) < static_cast<uint64_t>(along.input);
      pixel = pixel * along.input + position;
    }
    return is_inside ? pixel : kPadding;
  }

 private:
  int64_t image_;
  std::array<int64_t, 3> corner_;
};

}  // namespace tenon::kernels
