// Work that is moved before a loop is done even if the loop never runs, so only ops that cannot
// fail on the shapes that are known are moved.
#include <algorithm>

#include "ops/flow/control.h"
#include "runtime/fusion/passes.h"

namespace tenon::core {
namespace {

using Replacement = std::optional<Output>;

/// A value that is the same in every iteration.
struct Invariant {
  const Node* enter;
  Output outside;

  /// Brings another value into the same loop.
  Output admit(Rewrite& rewrite, Output value) const {
    Attrs attrs = enter->attrs;
    attrs.erase("T");
    return rewrite.add_after("Enter", {value}, std::move(attrs), enter->controls);
  }
};

std::optional<Invariant> as_invariant(const Rewrite& rewrite, Output output) {
  const Node* node = &rewrite.producer(output);
  // What was moved out of the loop comes back through an Identity.
  if (node->op == "Identity") {
    rewrite.wait_as(*node);
    node = &rewrite.producer(node->inputs[0]);
  }
  if (node->fault || node->op != "Enter" || !is_constant_enter(*node)) return std::nullopt;
  return Invariant{node, node->inputs[0]};
}

/// The depth of a product with a float32 matrix of weights, or `kUnknown` for any other node.
int64_t depth_of(const Rewrite& rewrite, const Node& product) {
  const bool is_plain = product.op == "MatMul";
  const Fact& weights = rewrite.fact(product.inputs[1]);
  if (!rewrite.is_weight(product.inputs[1]) || weights.dtype != DType::kFloat32 ||
      weights.shape.rank() != 2 || product.attr<bool>(is_plain ? "transpose_a" : "adj_x")) {
    return kUnknown;
  }
  return weights.shape[product.attr<bool>(is_plain ? "transpose_b" : "adj_y") ? 1 : 0];
}

bool cannot_fail(const Rewrite& rewrite, const Node& node) {
  const Shape& input = rewrite.fact(node.inputs[0]).shape;
  if (node.inputs.size() == 1) return true;
  if (!rewrite.is_weight(node.inputs[1])) return false;
  const Fact& other = rewrite.fact(node.inputs[1]);
  if (node.op == "Transpose") {
    if (!other.value.is_valid() || other.shape != Shape{input.rank()}) return false;
    Ints axes = to_ints(other.value);
    std::ranges::sort(axes);
    return axes.empty() || (axes.front() == 0 && axes.back() == input.rank() - 1 &&
                            std::ranges::adjacent_find(axes) == axes.end());
  }
  if (input.rank() < 2 || input[-1] == kUnknown) return false;
  if (node.op == "BiasAdd") {
    return node.attr<std::string>("data_format") == "NHWC" && other.shape == Shape{input[-1]};
  }
  return depth_of(rewrite, node) == input[-1] && (node.op != "MatMul" || input.rank() == 2);
}

Replacement move_out(Rewrite& rewrite, const Node& node) {
  const std::optional<Invariant> input = as_invariant(rewrite, node.inputs[0]);
  if (!input || rewrite.fact(input->outside).dtype != DType::kFloat32 ||
      !cannot_fail(rewrite, node)) {
    return std::nullopt;
  }
  std::vector<Output> inputs = node.inputs;
  inputs[0] = input->outside;
  const Output moved = rewrite.add_after(node.op, inputs, node.attrs, input->enter->controls);
  return rewrite.add("Identity", {input->admit(rewrite, moved)});
}

/// Element `index` of a tensor from outside the loop, along its first axis.
struct StepInput {
  Invariant sequence;
  Output index;
};

bool counts_from_zero(const Rewrite& rewrite, Output indices) {
  if (const Tensor& known = rewrite.fact(indices).value; known.is_valid()) {
    int64_t next = 0;
    return std::ranges::all_of(to_ints(known), [&](int64_t index) { return index == next++; });
  }
  const Node& range = rewrite.producer(indices);
  const auto is = [&](int input, int64_t wanted) {
    const Tensor& value = rewrite.fact(range.inputs[input]).value;
    return value.is_valid() && to_ints(value) == Ints{wanted};
  };
  return range.op == "Range" && !range.fault && is(0, 0) && is(2, 1);
}

/// Recognises how a loop reads a tensor that was unstacked into a list or a TensorArray.
std::optional<StepInput> as_step_input(const Rewrite& rewrite, Output output) {
  const Node& read = rewrite.producer(output);
  const bool is_list = read.op == "TensorListGetItem";
  if (read.fault || (!is_list && read.op != "TensorArrayReadV3")) return std::nullopt;
  // A TensorArray's contents go with its flow.
  std::optional<Invariant> contents = as_invariant(rewrite, read.inputs[is_list ? 0 : 2]);
  if (!contents) return std::nullopt;
  const Node& fill = rewrite.producer(contents->outside);
  if (fill.fault || fill.op != (is_list ? "TensorListFromTensor" : "TensorArrayScatterV3")) {
    return std::nullopt;
  }
  if (!is_list) {
    const std::optional<Invariant> handle = as_invariant(rewrite, read.inputs[0]);
    if (!handle || handle->outside != fill.inputs[0] ||
        !counts_from_zero(rewrite, fill.inputs[1])) {
      return std::nullopt;
    }
  }
  rewrite.wait_as(read);
  contents->outside = fill.inputs[is_list ? 0 : 2];
  return StepInput{*contents, read.inputs[1]};
}

/// The columns of each step's matrix, or `kUnknown` if the steps are not float32 matrices.
int64_t step_columns(const Rewrite& rewrite, const StepInput& step) {
  const Fact& steps = rewrite.fact(step.sequence.outside);
  return steps.dtype == DType::kFloat32 && steps.shape.rank() == 3 ? steps.shape[-1] : kUnknown;
}

Output multiply_all_steps(Rewrite& rewrite, const StepInput& step, Output weights,
                          bool is_transposed) {
  const Invariant& sequence = step.sequence;
  const Output products = rewrite.add_after("BatchMatMulV2", {sequence.outside, weights},
                                            {{"adj_y", is_transposed}}, sequence.enter->controls);
  return rewrite.add("_Item", {sequence.admit(rewrite, products), step.index});
}

// A product of each step with weights becomes one product of all the steps.
Replacement batch_steps(Rewrite& rewrite, const Node& product) {
  const int64_t depth = depth_of(rewrite, product);
  const std::optional<StepInput> step = as_step_input(rewrite, product.inputs[0]);
  if (depth == kUnknown || !step || step_columns(rewrite, *step) != depth) return std::nullopt;
  return multiply_all_steps(rewrite, *step, product.inputs[1], product.attr<bool>("transpose_b"));
}

// The same, for a cell that joins its input and its state and multiplies them as one.
Replacement batch_joined_steps(Rewrite& rewrite, const Node& product) {
  const int64_t depth = depth_of(rewrite, product);
  const Node* join = rewrite.absorbable(product.inputs[0], "ConcatV2");
  if (depth == kUnknown || product.attr<bool>("transpose_b") || join == nullptr ||
      join->inputs.size() != 3) {
    return std::nullopt;
  }
  const Tensor& axis = rewrite.fact(join->inputs[2]).value;
  const std::optional<StepInput> step = as_step_input(rewrite, join->inputs[0]);
  const int64_t columns = step ? step_columns(rewrite, *step) : kUnknown;
  if (columns < 1 || columns >= depth || !axis.is_valid() || axis.rank() != 0 ||
      std::abs(to_ints(axis)[0]) != 1) {
    return std::nullopt;
  }
  const auto rows = [&](int64_t first, int64_t count) {
    return rewrite.add("Slice",
                       {product.inputs[1], rewrite.constant(Tensor::of<int64_t>({2}, {first, 0})),
                        rewrite.constant(Tensor::of<int64_t>({2}, {count, -1}))});
  };
  const Output of_input = multiply_all_steps(rewrite, *step, rows(0, columns), false);
  const Output of_state = rewrite.add("MatMul", {join->inputs[1], rows(columns, depth - columns)});
  rewrite.guard(of_input);
  rewrite.guard(of_state);
  return rewrite.add("AddV2", {of_input, of_state});
}

// A counter that is held below two limits is held below the lesser.
Replacement join_limits(Rewrite& rewrite, const Node& both) {
  const Node* first = rewrite.absorbable(both.inputs[0], "Less");
  const Node* second = rewrite.absorbable(both.inputs[1], "Less");
  if (first == nullptr || second == nullptr || first->inputs[0] != second->inputs[0]) {
    return std::nullopt;
  }
  std::vector<Output> limits{first->inputs[1], second->inputs[1]};
  std::optional<Invariant> entry;
  std::vector<NodeId> awaited;
  for (Output& limit : limits) {
    if (!rewrite.is_weight(limit)) {
      entry = as_invariant(rewrite, limit);
      if (!entry) return std::nullopt;
      limit = entry->outside;
      awaited.insert(awaited.end(), entry->enter->controls.begin(), entry->enter->controls.end());
    }
    const Fact& fact = rewrite.fact(limit);
    if (!kIndex.contains(fact.dtype) || fact.shape.rank() != 0) return std::nullopt;
  }
  const Output lesser = rewrite.add_after("Minimum", std::move(limits), {}, std::move(awaited));
  return rewrite.add("Less", {first->inputs[0], entry ? entry->admit(rewrite, lesser) : lesser});
}

constexpr Rule kLoopRules[] = {
    {"LogicalAnd", join_limits}, {"MatMul", batch_steps},     {"MatMul", batch_joined_steps},
    {"MatMul", move_out},        {"BatchMatMulV2", move_out}, {"BiasAdd", move_out},
    {"Transpose", move_out},     {"Tanh", move_out},          {"Sigmoid", move_out},
    {"Relu", move_out},          {"Exp", move_out},           {"Neg", move_out},
};

}  // namespace

Body lighten_loops(Body body) {
  const auto enters = [](const Node& node) { return flow_of(node) == Flow::kEnter; };
  if (std::ranges::none_of(body.nodes, enters)) return body;
  share_counters(body);
  return apply_rules(std::move(body), kLoopRules);
}

}  // namespace tenon::core
