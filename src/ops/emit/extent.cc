#include "ops/emit/extent.h"

#include <algorithm>

#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/indexing.h"

namespace tenon::core {
namespace {

bool all_known(const Extents& extents) { return std::ranges::all_of(extents, &Extent::is_known); }

Ints numbers_of(const Extents& extents) {
  Ints numbers;
  for (const Extent& extent : extents) numbers.push_back(extent.number());
  return numbers;
}

/// Lengths are below 2^63, but a product with a stride or a dilation need not be.
void refuse_overflow(bool overflowed) { require(!overflowed, "the length of an axis overflows"); }

}  // namespace

Extent::Extent(const Value& x, int64_t axis) : number_(x.shape()[axis]) {
  if (number_ == kUnknown) value_ = slice(shape_of(x), {axis});
}

Extent::Extent(std::string_view op, const Extent& a, const Extent& b)
    : value_(emit(op, {a.operand(), b.operand()})) {}

Extent operator+(const Extent& a, const Extent& b) {
  if (!a.is_known() || !b.is_known()) return {"AddV2", a, b};
  int64_t sum = 0;
  refuse_overflow(__builtin_add_overflow(a.number_, b.number_, &sum));
  return sum;
}

Extent operator-(const Extent& a, const Extent& b) {
  return a.is_known() && b.is_known() ? Extent(a.number_ - b.number_) : Extent("Sub", a, b);
}

Extent operator*(const Extent& a, const Extent& b) {
  if (!a.is_known() || !b.is_known()) return {"Mul", a, b};
  int64_t product = 0;
  refuse_overflow(__builtin_mul_overflow(a.number_, b.number_, &product));
  return product;
}

Extent operator/(const Extent& a, int64_t divisor) {
  if (!a.is_known()) return {"FloorDiv", a, divisor};
  return a.number_ / divisor - (a.number_ % divisor < 0 ? 1 : 0);
}

Extent Extent::at_least(int64_t lowest) const {
  return is_known() ? Extent(std::max(number_, lowest)) : Extent("Maximum", *this, lowest);
}

int known_rank(const Value& x, std::string_view user) {
  if (!x.shape().has_rank()) fail("{} needs to know the rank of '{}'", user, x.name());
  return x.shape().rank();
}

Extents extents_of(const Value& x, int rank) {
  Extents extents;
  for (int axis = 0; axis < rank; ++axis) extents.emplace_back(x, axis);
  return extents;
}

Operand to_operand(const Extents& extents) {
  if (all_known(extents)) return numbers_of(extents);
  std::vector<Operand> elements;
  for (const Extent& extent : extents) elements.push_back(extent.operand());
  return emit("Pack", elements);
}

Operand to_pairs(const Extents& extents) {
  const Shape shape{std::ssize(extents) / 2, 2};
  if (all_known(extents)) return from_ints(numbers_of(extents), DType::kInt32).reshaped(shape);
  return emit("Reshape", {to_operand(extents), Ints(shape.begin(), shape.end())});
}

Shape to_shape(const Extents& extents) { return Shape(numbers_of(extents)); }

Value with_shape(const Value& x, const Shape& shape) {
  const Shape merged = merge(x.shape(), shape, "the actual and the expected shape");
  return merged == x.shape() ? x : emit("EnsureShape", {x}, {{"shape", merged}});
}

Value reshape_to(const Value& x, const Extents& extents) {
  return with_shape(emit("Reshape", {x, to_operand(extents)}), to_shape(extents));
}

Value shape_constant(tenon::Graph& graph, const Shape& shape) {
  require(shape.is_known(), "the shape {} must be fully known: give a vector of sizes instead",
          shape);
  return graph.constant(from_ints(shape.dims(), DType::kInt32));
}

}  // namespace tenon::core
