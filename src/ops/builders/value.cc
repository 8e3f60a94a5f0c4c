#include "tenon/value.h"

#include "ops/builders/emit.h"
#include "ops/builders/graph_builder.h"
#include "ops/registry.h"

namespace tenon {

using core::GraphBuilder;

DType Value::dtype() const { return core::fact_of(*this).dtype; }

const Shape& Value::shape() const { return core::fact_of(*this).shape; }

std::string Value::name() const {
  const core::Graph& graph = GraphBuilder::of(*this).graph();
  return index_ == core::kEffect ? graph[node_].name : graph.name_of({node_, index_});
}

std::vector<Value> raw_op(std::string_view op, const std::vector<Operand>& inputs,
                          const std::vector<Attribute>& attributes) {
  return core::emit_all(op, inputs, core::to_attrs(op, attributes));
}

Value named(const Value& value, const std::string& name) {
  require(!name.empty(), "a name cannot be empty");
  GraphBuilder& builder = GraphBuilder::of(value);
  const core::Output output = builder.output(value);
  core::Node node = core::make_node(output.index == core::kEffect ? "NoOp" : "Identity");
  output.index == core::kEffect ? node.controls.push_back(output.node)
                                : node.inputs.push_back(output);
  node.name = name;
  return builder.add(std::move(node))[0];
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
