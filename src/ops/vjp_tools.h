// Steps that the derivatives of many ops share.
#pragma once

#include "base/function_ref.h"
#include "ops/vjp.h"

namespace tenon::core {

using VjpRule = void (*)(Vjp&);

/// The node's attributes apart from its dtypes, for an op that takes the same ones.
Attrs settings(const Vjp& op);
/// The op `name` with the node's settings and inputs, but with `value` in place of one.
Value reapply(const Vjp& op, std::string_view name, int input, const Value& value);

/// For an op that is linear in input 0, and whose transpose is the op `name`.
void transpose_as(Vjp& op, std::string_view name);
/// For such an op that is its own transpose.
void vjp_self_transposed(Vjp& op);

/// Sets the gradient of an input whose single element is copied all over `copies`.
void set_total_gradient(Vjp& op, int input, FunctionRef<Value()> copies);
/// The same for the last input, which fills the places that input 0 leaves.
void set_padding_gradient(Vjp& op);

/// Whether broadcasting with `other` could give another shape than `shape`.
bool may_widen(const Shape& other, const Shape& shape);
/// For an op whose inputs all broadcast together. `make` gives a gradient of the output's shape.
void set_broadcast_gradient(Vjp& op, int input, FunctionRef<Value()> make);

/// The sizes of `x`, as a constant if they are known.
Value sizes_of(const Value& x, DType dtype = DType::kInt32);
/// Axes of `x` as int32, counted from the start.
Value positive_axes(const Value& axes, const Value& x);
/// A tensor of these sizes whose elements count up from zero.
Value numbered(const Value& sizes);

/// Where a function of one number is differentiated: its argument, its result and the cotangent.
struct UnaryPoint {
  Value x;
  Value y;
  Value dy;
};

/// The rule of an op with one input, from a function of a `UnaryPoint` that gives its gradient.
template <class Gradient>
constexpr VjpRule unary_vjp(Gradient /*gradient*/) {
  return [](Vjp& op) {
    op.set_gradient(0, Gradient()(UnaryPoint{op.input(0), op.output(0), op.cotangent(0)}));
  };
}

}  // namespace tenon::core
