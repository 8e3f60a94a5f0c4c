#include "graph/inference.h"

#include <algorithm>

#include "graph/evaluate.h"
#include "graph/node_types.h"

namespace tenon::core {
namespace {

// Values up to this size are computed while shapes are inferred. That covers any shape, permutation
// or table of paddings.
constexpr int64_t kMostElementsComputed = 32;

bool is_small_parameter(const Fact& fact) {
  const int64_t count = fact.shape.element_count();
  return count != kUnknown && count <= kMostElementsComputed && !kHalves.contains(fact.dtype) &&
         !kObjects.contains(fact.dtype);
}

void compute_values(const Node& node, std::span<const Fact* const> inputs,
                    std::vector<Fact>& outputs) {
  const auto is_wanted = [](const Fact& output) {
    return !output.value.is_valid() && is_small_parameter(output);
  };
  if (node.def->effect != Effect::kPure || node.def->run == nullptr || node.def->is_internal() ||
      outputs.empty() || !std::all_of(outputs.begin(), outputs.end(), is_wanted)) {
    return;
  }
  std::vector<Tensor> values;
  for (const Fact* input : inputs) {
    if (!input->value.is_valid() || !is_small_parameter(*input)) return;
    values.push_back(input->value);
  }
  try {
    values = evaluate(node, std::move(values));
  } catch (const Error&) {
    return;  // The error is raised if the node ever runs.
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i].value = std::move(values[i]);
}

}  // namespace

std::vector<Fact> infer_node(const Node& node, std::span<const Fact* const> inputs) {
  std::vector<Fact> outputs;
  for (const Port& port : output_ports(node)) outputs.push_back({port.dtype});
  if (node.def->infer != nullptr) {
    Infer context(node, inputs, outputs);
    node.def->infer(context);
  }
  compute_values(node, inputs, outputs);
  return outputs;
}

bool upcasts_half(const Op& op, const AttrSchema& attr) {
  return op.effect == Effect::kPure && !op.native_halves && !attr.is_list && !attr.dtypes.empty();
}

}  // namespace tenon::core
