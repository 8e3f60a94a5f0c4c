#include "ops/vjp_tools.h"

#include "graph/op.h"
#include "ops/emit/graph_builder.h"

namespace tenon::core {
namespace {

std::vector<Operand> inputs_with(const Vjp& op, int input, const Value& value) {
  std::vector<Operand> inputs;
  inputs.reserve(op.input_count());
  for (int i = 0; i < op.input_count(); ++i) inputs.emplace_back(i == input ? value : op.input(i));
  return inputs;
}

}  // namespace

Attrs settings(const Vjp& op) {
  std::vector<Attr> attrs;
  for (const AttrSchema& attr : op.node().def->signature().attrs) {
    if (attr.kind == AttrValue::Kind::kType) continue;
    if (const AttrValue* value = op.node().attrs.find(attr.name)) {
      attrs.push_back({attr.name, *value});
    }
  }
  return Attrs(std::move(attrs));
}

Value reapply(const Vjp& op, std::string_view name, int input, const Value& value) {
  return emit(name, inputs_with(op, input, value), settings(op));
}

void transpose_as(Vjp& op, std::string_view name) {
  op.set_gradient(0, [&] { return reapply(op, name, 0, op.cotangent(0)); });
}

void vjp_self_transposed(Vjp& op) { transpose_as(op, op.node().op); }

void set_total_gradient(Vjp& op, int input, FunctionRef<Value()> copies) {
  op.set_gradient(input, [&] { return reshape_like(sum(copies()), op.input(input)); });
}

void set_padding_gradient(Vjp& op) {
  set_total_gradient(op, op.input_count() - 1, [&] {
    std::vector<Operand> inputs = inputs_with(op, 0, zeros_like(op.input(0)));
    inputs.back() = 1;
    return where(emit(op.node().op, inputs, settings(op)) > 0, op.cotangent(0), 0);
  });
}

bool may_widen(const Shape& other, const Shape& shape) {
  if (other.rank() == 0) return false;
  if (!other.has_rank() || other.rank() > shape.rank()) return true;
  for (int axis = -other.rank(); axis < 0; ++axis) {
    if (other[axis] != 1 && (shape[axis] == 1 || shape[axis] == kUnknown)) return true;
  }
  return false;
}

void set_broadcast_gradient(Vjp& op, int input, FunctionRef<Value()> make) {
  op.set_gradient(input, [&] {
    const Value& x = op.input(input);
    for (int i = 0; i < op.input_count(); ++i) {
      const bool is_same = op.node().inputs[i] == op.node().inputs[input];
      if (!is_same && may_widen(op.input(i).shape(), x.shape())) return unbroadcast(make(), x);
    }
    return make();
  });
}

Value sizes_of(const Value& x, DType dtype) {
  const bool is_handle = x.dtype() == DType::kResource;  // It stands for its variable.
  const Shape& shape = is_handle ? fact_of(x).held_shape : x.shape();
  if (shape.is_known())
    return to_value(GraphBuilder::of(x), Ints(shape.begin(), shape.end()), dtype);
  const Attrs attrs{{"out_type", kIndex.contains(dtype) ? dtype : DType::kInt32}};
  return cast(emit(is_handle ? "VariableShape" : "Shape", {x}, attrs), dtype);
}

Value positive_axes(const Value& axes, const Value& x) {
  return mod(cast(axes, DType::kInt32), emit("Rank", {x}));
}

Value numbered(const Value& sizes) { return reshape(emit("Range", {0, prod(sizes), 1}), sizes); }

}  // namespace tenon::core
