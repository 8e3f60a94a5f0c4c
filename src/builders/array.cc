#include "tenon/array.h"

#include <numeric>

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"

namespace tenon {
namespace {

using core::emit;

Ints sizes_of(const Shape& shape) {
  require(shape.has_rank(), "the shape to change to must have a rank");
  return {shape.begin(), shape.end()};
}

}  // namespace

Value shape_of(const Value& x) { return emit("Shape", {x}); }

Value reshape(const Value& x, const Shape& shape) { return emit("Reshape", {x, sizes_of(shape)}); }
Value reshape(const Value& x, const Value& shape) { return emit("Reshape", {x, shape}); }

Value broadcast_to(const Value& x, const Shape& shape) {
  return emit("BroadcastTo", {x, sizes_of(shape)});
}
Value broadcast_to(const Value& x, const Value& shape) { return emit("BroadcastTo", {x, shape}); }

Value expand_dims(const Value& x, int64_t axis) { return emit("ExpandDims", {x, axis}); }

Value squeeze(const Value& x, const Ints& axes) {
  return emit("Squeeze", {x}, {{"squeeze_dims", axes}});
}

Value transpose(const Value& x, const Ints& axes) {
  const int rank = x.shape().rank();
  if (axes.empty() && rank < 0) {
    return emit("Transpose", {x, emit("Range", {emit("Sub", {emit("Rank", {x}), 1}), -1, -1})});
  }
  Ints order;
  for (const int64_t axis : axes)
    order.push_back(normalize_axis(axis, static_cast<int>(axes.size())));
  for (int axis = rank - 1; axes.empty() && axis >= 0; --axis) order.push_back(axis);
  return emit("Transpose", {x, order});
}

Value swap_with_last(const Value& x, int64_t axis, std::string_view user) {
  if (axis == -1) return x;
  const int rank = core::known_rank(x, user);
  const int chosen = normalize_axis(axis, rank);
  if (chosen == rank - 1) return x;
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[chosen], order.back());
  return transpose(x, order);
}

Value concatenate(const std::vector<Value>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  if (parts.size() == 1) return core::snapshot(parts[0]);  // TensorFlow's op wants two or more.
  std::vector<Operand> inputs(parts.begin(), parts.end());
  inputs.emplace_back(axis);
  return emit("ConcatV2", inputs);
}

Value stack(const std::vector<Value>& parts, int64_t axis) {
  require(!parts.empty(), "there is nothing to stack");
  return emit("Pack", std::vector<Operand>(parts.begin(), parts.end()), {{"axis", axis}});
}

Value zeros_like(const Value& x) { return emit("ZerosLike", {x}); }
Value ones_like(const Value& x) { return emit("OnesLike", {x}); }

}  // namespace tenon
