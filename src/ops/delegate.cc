#include "ops/delegate.h"

#include <algorithm>
#include <memory>

#include "graph/evaluate.h"
#include "graph/node_types.h"
#include "ops/registry.h"

namespace tenon::core {
namespace {

Node typed_node(std::string_view name, const std::vector<DType>& dtypes, Attrs attrs) {
  Node node = make_node(name, std::vector<Output>(dtypes.size()), std::move(attrs));
  resolve_types(node, dtypes);
  return node;
}

}  // namespace

std::vector<Tensor> delegate_all(const Run& op, std::string_view name, std::vector<Tensor> inputs,
                                 Attrs attrs) {
  std::vector<DType> dtypes;
  std::vector<Tensor*> pointers;
  for (Tensor& input : inputs) {
    dtypes.push_back(input.dtype());
    pointers.push_back(&input);
  }
  Node node = typed_node(name, dtypes, std::move(attrs));
  node.name = op.node().name;
  std::vector<Tensor> outputs(output_ports(node).size());
  const auto is_last_use = std::make_unique<bool[]>(inputs.size());
  const auto is_needed = std::make_unique<bool[]>(outputs.size());
  std::fill_n(is_needed.get(), outputs.size(), true);
  Preparation preparation;
  run_node(node, {pointers.data(), is_last_use.get(), outputs.data(), is_needed.get()}, preparation,
           {.threads = op.threads()});
  return outputs;
}

Tensor delegate(const Run& op, std::string_view name, std::vector<Tensor> inputs, Attrs attrs) {
  return delegate_all(op, name, std::move(inputs), std::move(attrs))[0];
}

Shape delegate_shape(std::string_view name, const std::vector<Fact>& inputs, Attrs attrs) {
  std::vector<DType> dtypes;
  std::vector<const Fact*> pointers;
  for (const Fact& input : inputs) {
    dtypes.push_back(input.dtype);
    pointers.push_back(&input);
  }
  const Node node = typed_node(name, dtypes, std::move(attrs));
  std::vector<Fact> outputs;
  for (const Port& port : output_ports(node)) outputs.push_back({port.dtype});
  Infer context(node, pointers, outputs);
  node.def->infer(context);
  return outputs[0].shape;
}

Fact parameter_fact(const OpContext& op, int input) {
  const Tensor* value = op.value(input);
  return {op.dtype(input), op.shape(input), value != nullptr ? *value : Tensor()};
}

Attrs attrs_named(const Node& node, std::initializer_list<std::string_view> names) {
  Attrs attrs;
  for (const std::string_view name : names) attrs.set(name, node.attr_value(name));
  return attrs;
}

}  // namespace tenon::core
