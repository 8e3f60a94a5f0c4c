#include "tenon/value.h"

#include "ops/emit/emit.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"

namespace tenon {

using core::GraphBuilder;

DType Value::dtype() const { return core::fact_of(*this).dtype; }

const Shape& Value::shape() const { return core::fact_of(*this).shape; }

std::string Value::name() const {
  const std::string& node = core::producer_of(*this).name;
  return index_ == core::kEffect ? node : fmt::format("{}:{}", node, index_);
}

std::vector<Value> raw_op(std::string_view op, const std::vector<Operand>& inputs,
                          const std::vector<Attribute>& attributes) {
  return core::emit_all(op, inputs, core::to_attrs(op, attributes));
}

Value named(const Value& value, const std::string& name) {
  require(!name.empty(), "a name cannot be empty");
  const bool is_effect = GraphBuilder::place_of(value).index == core::kEffect;
  core::Node node = core::make_node(is_effect ? "NoOp" : "Identity");
  node.name = name;
  GraphBuilder& builder = GraphBuilder::of(value);
  return (is_effect ? builder.apply(std::move(node), {}, {&value, 1}, {})
                    : builder.apply(std::move(node), {&value, 1}, {}, {}))[0];
}

Value assign(const Value& variable, const Operand& value) {
  const std::optional<Value> handle = core::variable_behind(variable);
  if (!handle) fail("'{}' cannot be assigned: it is not a variable", variable.name());
  GraphBuilder& builder = GraphBuilder::of(variable);
  const Value stored = core::to_value(builder, value, variable.dtype());
  merge(variable.shape(), stored.shape(), "the shapes of a variable and of what it is assigned");
  if (handle->dtype() != DType::kResource) {
    return group({core::emit("Assign", {variable, stored})});
  }
  return core::emit_all(builder, "AssignVariableOp", {*handle, stored}, {{"validate_shape", true}},
                        {variable})[0];
}

Value group(const std::vector<Value>& effects) {
  require(!effects.empty(), "a group needs at least one member");
  return core::emit_all(GraphBuilder::of(effects[0]), "NoOp", {}, {}, effects)[0];
}

}  // namespace tenon
