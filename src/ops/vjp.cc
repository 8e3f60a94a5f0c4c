#include "ops/vjp.h"

#include <algorithm>
#include <optional>

namespace tenon::core {
namespace {

/// The axes of `wide` along which `narrow` was broadcast, if the shapes tell.
std::optional<Ints> broadcast_axes(const Shape& wide, const Shape& narrow) {
  if (!wide.has_rank() || !narrow.has_rank()) return std::nullopt;
  const int added = wide.rank() - narrow.rank();
  Ints axes;
  for (int axis = 0; axis < wide.rank(); ++axis) {
    const int64_t size = axis < added ? 1 : narrow[axis - added];
    if (size == kUnknown && wide[axis] != 1) return std::nullopt;
    if (axis < added || (size == 1 && wide[axis] != 1)) axes.push_back(axis);
  }
  return axes;
}

}  // namespace

Vjp::Vjp(const Node& node, std::vector<Value> inputs, std::vector<Value> outputs,
         std::vector<Value> cotangents, std::vector<bool> needs_gradient)
    : node_(node),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      cotangents_(std::move(cotangents)),
      needs_gradient_(std::move(needs_gradient)),
      gradients_(inputs_.size()) {}

Attrs Vjp::attrs(std::initializer_list<std::string_view> names) const {
  std::vector<Attr> chosen;
  for (const std::string_view name : names) {
    chosen.push_back({std::string(name), node_.attr_value(name)});
  }
  return Attrs(std::move(chosen));
}

Value Vjp::cotangent(int output) const {
  return has_cotangent(output) ? cotangents_[output] : zeros_like(outputs_[output]);
}

void Vjp::give(int input, const Value& gradient) {
  if (!needs_gradient_[input]) return;
  needs_gradient_[input] = false;
  // Sizes that a rule computes in the graph hide the shape from the rules that follow.
  const Value& x = inputs_[input];
  const bool hides_shape = gradient.is_valid() && kFloating.contains(x.dtype()) &&
                           x.shape().is_known() && !gradient.shape().is_known();
  gradients_[input] = hides_shape ? reshape(gradient, x.shape()) : gradient;
}

std::vector<Value> Vjp::finish() && {
  for (int i = 0; i < input_count(); ++i) {
    if (needs_gradient(i)) fail(Code::kUnimplemented, "it has no gradient for input {}", i);
  }
  return std::move(gradients_);
}

void vjp_zero(Vjp& op) {
  for (int i = 0; i < op.input_count(); ++i) op.set_zero_gradient(i);
}

void vjp_forward(Vjp& op) { op.set_gradient(0, op.cotangent(0)); }

void vjp_reshape(Vjp& op) { op.set_gradient(0, reshape_like(op.cotangent(0), op.input(0))); }

Value reshape_like(const Value& gradient, const Value& x) {
  const Shape& shape = x.shape();
  // Reshape works out one size by itself, unless another is zero.
  const auto open = std::ranges::count(shape, kUnknown);
  if (!shape.has_rank() || open > (std::ranges::count(shape, 0) == 0 ? 1 : 0)) {
    return reshape(gradient, shape_of(x));
  }
  return gradient.shape() == shape ? gradient : reshape(gradient, shape);
}

Value unbroadcast(const Value& gradient, const Value& x) {
  if (const std::optional<Ints> axes = broadcast_axes(gradient.shape(), x.shape())) {
    return axes->empty() ? gradient : reshape_like(sum(gradient, {.axes = *axes}), x);
  }
  const Value sizes = shape_of(x);
  const Value axes = emit("BroadcastGradientArgs", {sizes, shape_of(gradient)});
  return reshape(emit("Sum", {gradient, axes}), sizes);
}

}  // namespace tenon::core
