#pragma once

#include <span>
#include <vector>

#include "base/integers.h"
#include "tenon/shape.h"

namespace tenon::kernels {

/// A regular selection of a tensor's elements, like a NumPy view. It starts as the whole tensor,
/// and each method narrows or rearranges it. Callers check that their arguments are in range.
class Layout {
 public:
  struct Axis {
    int64_t size;
    int64_t stride;  // In elements. It may be zero or negative.
  };

  /// All of a row-major tensor of a known shape.
  explicit Layout(const Shape& shape);
  /// One element, repeated to fill `shape`.
  static Layout repeated(const Shape& shape);

  /// Keeps `count` positions of an axis, `step` apart, from `begin` on.
  Layout& slice(int axis, int64_t begin, int64_t count, int64_t step = 1);
  Layout& reverse(int axis);
  /// Repeats an axis of size 1.
  Layout& broadcast(int axis, int64_t count);
  /// Axis `i` becomes what was axis `order[i]`. Axes of size 1 may be left out.
  Layout& permute(std::span<const int64_t> order);
  /// Makes `axis` run along its diagonal with `other`, which is left with size 1.
  Layout& diagonal(int axis, int other);

  int64_t offset() const { return offset_; }
  std::span<const Axis> axes() const { return axes_; }

 private:
  int64_t offset_ = 0;
  std::vector<Axis> axes_;
};

}  // namespace tenon::kernels
