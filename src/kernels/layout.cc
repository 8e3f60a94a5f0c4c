#include "kernels/layout.h"

#include <algorithm>

#include "tensor/shapes.h"

namespace tenon::kernels {

Layout::Layout(const Shape& shape) : axes_(shape.dims().size()) {
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    axes_[axis] = {shape[axis], stride};
    stride = multiply_dims(stride, shape[axis]);
  }
}

Layout Layout::repeated(const Shape& shape) {
  Layout layout(shape);
  for (Axis& axis : layout.axes_) axis.stride = 0;
  return layout;
}

Layout& Layout::slice(int axis, int64_t begin, int64_t count, int64_t step) {
  offset_ += begin * axes_[axis].stride;
  axes_[axis] = {count, axes_[axis].stride * step};
  return *this;
}

Layout& Layout::reverse(int axis) {
  return slice(axis, axes_[axis].size - 1, axes_[axis].size, -1);
}

Layout& Layout::broadcast(int axis, int64_t count) { return slice(axis, 0, count, 0); }

Layout& Layout::permute(std::span<const int64_t> order) {
  std::vector<Axis> permuted;
  permuted.reserve(order.size());
  for (const int64_t axis : order) permuted.push_back(axes_[axis]);
  axes_ = std::move(permuted);
  return *this;
}

Layout& Layout::diagonal(int axis, int other) {
  axes_[axis] = {std::min(axes_[axis].size, axes_[other].size),
                 axes_[axis].stride + axes_[other].stride};
  axes_[other].size = 1;
  return *this;
}

}  // namespace tenon::kernels
