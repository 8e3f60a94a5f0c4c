// Arithmetic on shapes that may be partly unknown. A function that finds a contradiction throws.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/fail.h"
#include "base/integers.h"
#include "tenon/shape.h"

namespace tenon {

using Ints = std::vector<int64_t>;

/// TensorFlow's limit.
inline constexpr int kMaxRank = 254;

/// `rank` unknown dimensions, or an unknown rank if `rank` is `kUnknown`.
Shape unknown_dims(int64_t rank);

/// A shape from sizes that a tensor or attribute gave, none of which may be negative.
Shape shape_of_sizes(std::span<const int64_t> sizes);

/// `shape`, known to have `rank` dimensions. `what` names it in the error, as in "the filter".
Shape with_rank(const Shape& shape, int rank, std::string_view what);
/// `shape` itself, once it is checked that it can have `rank` dimensions or more.
Shape with_rank_at_least(const Shape& shape, int rank, std::string_view what);

/// Whether one tensor could have both shapes.
bool compatible(const Shape& a, const Shape& b);
/// All that two descriptions of the same shape say. `what` is a plural, as in "the inputs' shapes".
Shape merge(const Shape& a, const Shape& b, std::string_view what);
int64_t merge_dims(int64_t a, int64_t b, std::string_view what);
/// What is true of a tensor that has either shape.
Shape either(const Shape& a, const Shape& b);

/// NumPy's broadcasting.
Shape broadcast(const Shape& a, const Shape& b);

/// Dimensions `begin` up to `end`, which count from the end if negative, as in a Python slice.
Shape subshape(const Shape& shape, int64_t begin, int64_t end = kMaxRank);
Shape concat(const Shape& a, const Shape& b);

/// `axis` in `[0, rank)`, given in `[-rank, rank)`.
int normalize_axis(int64_t axis, int rank);

/// These give `kUnknown` if an operand is, and throw on overflow.
int64_t add_dims(int64_t a, int64_t b);
int64_t multiply_dims(int64_t a, int64_t b);

/// The distance in elements between neighbours along each axis of a known shape.
Ints strides_of(const Shape& shape);

/// A known shape seen as three dimensions: before an axis, along it, and after it.
struct AxisSplit {
  int64_t outer;
  int64_t length;
  int64_t inner;
};
AxisSplit split_at(const Shape& shape, int64_t axis);

}  // namespace tenon

template <>
struct fmt::formatter<tenon::Shape> : tenon::ToStringFormatter {};
