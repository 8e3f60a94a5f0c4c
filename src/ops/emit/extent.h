// Arithmetic on the lengths of axes, written once for known and unknown shapes.
#pragma once

#include <string_view>
#include <vector>

#include "tenon/graph.h"
#include "tenon/value.h"
#include "tensor/shapes.h"

namespace tenon::core {

/// The length of an axis: a plain number if it is known while building, and else an int32 scalar
/// that the graph computes.
class Extent {
 public:
  Extent(int64_t number) : number_(number) {}
  /// The length of one of `x`'s axes, which may count from the end.
  Extent(const Value& x, int64_t axis);

  bool is_known() const { return !value_.is_valid(); }
  /// `kUnknown` unless it is known.
  int64_t number() const { return number_; }
  Operand operand() const { return is_known() ? Operand(number_) : Operand(value_); }

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  /// Rounds down. The divisor must be positive.
  friend Extent operator/(const Extent& a, int64_t divisor);
  Extent at_least(int64_t lowest) const;
  /// The quotient, rounded up.
  Extent parts_of(int64_t divisor) const { return (*this + (divisor - 1)) / divisor; }

 private:
  Extent(std::string_view op, const Extent& a, const Extent& b);

  int64_t number_ = kUnknown;
  Value value_;
};

using Extents = std::vector<Extent>;

/// Throws if the rank is unknown, saying that the function named `user` needs it.
int known_rank(const Value& x, std::string_view user);
/// The lengths of `x`'s axes, of which there are `rank`.
Extents extents_of(const Value& x, int rank);

/// An integer vector.
Operand to_operand(const Extents& extents);
/// A matrix of two columns, as the padding ops take.
Operand to_pairs(const Extents& extents);
/// With `kUnknown` for each length that only a run knows.
Shape to_shape(const Extents& extents);

/// `x` with `shape` merged into what is known of it. If that adds anything, the run checks it.
Value with_shape(const Value& x, const Shape& shape);
Value reshape_to(const Value& x, const Extents& extents);

/// A fully known shape as a constant vector.
Value shape_constant(tenon::Graph& graph, const Shape& shape);

}  // namespace tenon::core
