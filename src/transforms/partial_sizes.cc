// Ops that only move integers are evaluated as they are, with a marker for each unknown element.
#include "transforms/partial_sizes.h"

#include <algorithm>
#include <limits>

#include "graph/evaluate.h"

namespace tenon::core {
namespace {

constexpr int64_t kOpen = std::numeric_limits<int32_t>::min();
constexpr int64_t kMostSizes = 32;

bool holds_sizes(const Fact& fact) {
  const int64_t count = fact.shape.element_count();
  return (fact.dtype == DType::kInt32 || fact.dtype == DType::kInt64) && count != kUnknown &&
         count <= kMostSizes;
}

/// How many of the first inputs are data that the op only moves. The others are its parameters.
size_t moved_inputs(const Node& node) {
  if (node.op == "Pack") return node.inputs.size();
  if (node.op == "ConcatV2") return node.inputs.size() - 1;
  constexpr std::string_view kMovers[] = {"GatherV2", "StridedSlice", "Slice",      "Unpack",
                                          "Cast",     "Reshape",      "ExpandDims", "Squeeze"};
  return std::ranges::find(kMovers, node.op) != std::end(kMovers) ? 1 : 0;
}

std::vector<Tensor> move_sizes(const Node& node, std::span<const Fact* const> inputs,
                               std::span<const Tensor> partial_inputs) {
  if (node.op == "Shape") {
    Ints sizes(inputs[0]->shape.begin(), inputs[0]->shape.end());
    std::ranges::replace(sizes, kUnknown, kOpen);
    return {from_ints(sizes, node.attr<DType>("out_type"))};
  }
  const size_t moved = moved_inputs(node);
  if (moved == 0) return {};
  std::vector<Tensor> values;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Fact& input = *inputs[i];
    if (!holds_sizes(input) || (i >= moved && !input.value.is_valid())) return {};
    if (input.value.is_valid() || partial_inputs[i].is_valid()) {
      values.push_back(input.value.is_valid() ? input.value : partial_inputs[i]);
    } else {
      const Ints open(input.shape.element_count(), kOpen);
      values.push_back(from_ints(open, input.dtype).reshaped(input.shape));
    }
    values.back() = values.back().clone();  // The op may take it for its output.
  }
  return evaluate(node, std::move(values));
}

/// Which input spells out the shape of the output, or -1.
int spelling_input(const Node& node) {
  return node.op == "Fill" ? 0 : node.op == "Reshape" || node.op == "BroadcastTo" ? 1 : -1;
}

}  // namespace

std::vector<Tensor> follow_sizes(const Node& node, std::span<const Fact* const> inputs,
                                 std::span<const Tensor> partial_inputs,
                                 std::vector<Fact>& outputs) {
  if (const int input = spelling_input(node); input >= 0 && partial_inputs[input].is_valid()) {
    Ints sizes = to_ints(partial_inputs[input]);
    for (int64_t& size : sizes) size = std::max(size, kUnknown);
    outputs[0].shape = merge(outputs[0].shape, Shape(sizes), "the shapes");
  }
  if (outputs.empty() || outputs[0].value.is_valid() ||
      !std::ranges::all_of(outputs, holds_sizes)) {
    return {};
  }
  std::vector<Tensor> partial = move_sizes(node, inputs, partial_inputs);
  for (size_t i = 0; i < partial.size(); ++i) {
    if (std::ranges::count(to_ints(partial[i]), kOpen) == 0) outputs[i].value = partial[i];
  }
  return partial;
}

}  // namespace tenon::core
