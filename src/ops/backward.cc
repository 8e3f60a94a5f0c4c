#include "ops/backward.h"

#include "graph/node_types.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"

namespace tenon::core {

Attrs attrs_shared_with(const Vjp& op, std::string_view other) {
  Attrs shared;
  for (const AttrSchema& attr : builtin_ops().find(other)->signature().attrs) {
    const AttrValue* value = op.node().find_attr(attr.name);
    if (value != nullptr && attr.kind != AttrValue::Kind::kType) shared.set(attr.name, *value);
  }
  return shared;
}

Value emit_relative(const Vjp& op, std::string_view relative, const std::vector<Operand>& inputs) {
  return emit(relative, inputs, attrs_shared_with(op, relative));
}

Value size_along(const Value& x, int axis) {
  const int64_t size = x.shape()[axis];
  if (size == kUnknown) return emit("GatherV2", {shape_of(x), axis, 0});
  return to_value(GraphBuilder::of(x), size, DType::kInt32);
}

Value aligned_with(const Value& part, const Value& whole, int axis) {
  if (!part.shape().has_rank() || !whole.shape().has_rank()) {
    const Value missing = emit("Rank", {whole}) - emit("Rank", {part}) - axis;
    return reshape(part, concatenate({shape_of(part), emit("Fill", {expand_dims(missing, 0), 1})}));
  }
  Value aligned = part;
  while (axis + aligned.shape().rank() < whole.shape().rank()) aligned = expand_dims(aligned, -1);
  return aligned;
}

void pull_back_copies(Vjp& op, int output, std::initializer_list<int> inputs) {
  for (const int input : inputs) {
    op.set_gradient(input, [&] {
      const Value sizes = sizes_of(op.input(input));
      std::vector<Operand> operands;
      operands.reserve(op.input_count());
      for (int i = 0; i < op.input_count(); ++i) operands.emplace_back(op.input(i));
      for (const int i : inputs) {
        operands[i] = i == input ? numbered(sizes) + 1 : emit("Fill", {sizes_of(op.input(i)), 0});
      }
      Attrs attrs = op.node().attrs;
      attrs.erase(output_ports(op.node())[output].arg->type_attr);
      const Value sources = emit_all(op.node().op, operands, attrs)[output] - 1;
      return reshape(emit("UnsortedSegmentSum", {op.cotangent(output), sources, prod(sizes)}),
                     sizes);
    });
  }
}

}  // namespace tenon::core
