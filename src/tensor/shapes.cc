#include "tensor/shapes.h"

#include <algorithm>

#include "base/text.h"

namespace tenon {
namespace {

bool compatible_dims(int64_t a, int64_t b) { return a == b || a == kUnknown || b == kUnknown; }

}  // namespace

Shape unknown_dims(int64_t rank) {
  if (rank == kUnknown) return Shape::unknown();
  Shape shape;
  for (int64_t axis = 0; axis < rank; ++axis) shape.push_back(kUnknown);
  return shape;
}

Shape shape_of_sizes(std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) {
    if (size < 0) fail("the shape {} has a negative size", bracketed(sizes));
  }
  return Shape(sizes);
}

Shape with_rank(const Shape& shape, int rank, std::string_view what) {
  if (!shape.has_rank()) return unknown_dims(rank);
  require(shape.rank() == rank, "{} must have rank {}, but has the shape {}", what, rank, shape);
  return shape;
}

Shape with_rank_at_least(const Shape& shape, int rank, std::string_view what) {
  require(!shape.has_rank() || shape.rank() >= rank,
          "{} must have rank {} or more, but has the shape {}", what, rank, shape);
  return shape;
}

bool compatible(const Shape& a, const Shape& b) {
  return !a.has_rank() || !b.has_rank() ||
         std::equal(a.begin(), a.end(), b.begin(), b.end(), compatible_dims);
}

Shape merge(const Shape& a, const Shape& b, std::string_view what) {
  require(compatible(a, b), "{} must be equal, but are {} and {}", what, a, b);
  if (!a.has_rank()) return b;
  Shape merged = a;
  for (int axis = 0; axis < a.rank(); ++axis) merged.set(axis, std::max(a[axis], b[axis]));
  return merged;
}

int64_t merge_dims(int64_t a, int64_t b, std::string_view what) {
  require(compatible_dims(a, b), "{} must be equal, but are {} and {}", what, a, b);
  return a == kUnknown ? b : a;
}

Shape either(const Shape& a, const Shape& b) {
  if (a.rank() != b.rank()) return Shape::unknown();
  Shape common = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a[axis] != b[axis]) common.set(axis, kUnknown);
  }
  return common;
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank()) return Shape::unknown();
  Shape result;
  for (int back = std::max(a.rank(), b.rank()); back > 0; --back) {
    const int64_t left = back <= a.rank() ? a[-back] : 1;
    const int64_t right = back <= b.rank() ? b[-back] : 1;
    require(left == 1 || right == 1 || compatible_dims(left, right),
            "the shapes {} and {} do not broadcast", a, b);
    result.push_back(left == 1 || (left == kUnknown && right != 1) ? right : left);
  }
  return result;
}

Shape subshape(const Shape& shape, int64_t begin, int64_t end) {
  if (!shape.has_rank()) return begin == end ? Shape::scalar() : Shape::unknown();
  const auto position = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank());
  };
  const int64_t first = position(begin);
  return Shape(shape.dims().subspan(first, std::max(position(end), first) - first));
}

Shape concat(const Shape& a, const Shape& b) {
  if (!b.has_rank()) return b;
  Shape joined = a;
  for (const int64_t size : b) joined.push_back(size);
  return joined;
}

int normalize_axis(int64_t axis, int rank) {
  require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t add_dims(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} is too large", a, b);
  return sum;
}

int64_t multiply_dims(int64_t a, int64_t b) {
  if (a == kUnknown || b == kUnknown) return kUnknown;
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} is too large", a, b);
  return product;
}

Ints strides_of(const Shape& shape) {
  Ints strides(shape.dims().size(), 1);
  for (int axis = shape.rank() - 1; axis > 0; --axis) {
    strides[axis - 1] = multiply_dims(strides[axis], shape[axis]);
  }
  return strides;
}

AxisSplit split_at(const Shape& shape, int64_t axis) {
  const int at = normalize_axis(axis, shape.rank());
  return {.outer = subshape(shape, 0, at).element_count(),
          .length = shape[at],
          .inner = subshape(shape, at + 1).element_count()};
}

}  // namespace tenon
