#include "graph/evaluate.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>

#include "base/float_mode.h"
#include "base/limits.h"
#include "graph/node_types.h"
#include "graph/op.h"

namespace tenon::core {
namespace {

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::kString) {
    const std::span strings = a.values<std::string>();
    return std::equal(strings.begin(), strings.end(), b.data<std::string>());
  }
  return std::memcmp(raw_data(a), raw_data(b), a.size() * element_size(a.dtype())) == 0;
}

bool is_current(const Preparation& preparation, Tensor* const* inputs) {
  if (!preparation.is_ready) return false;
  for (const Preparation::Input& seen : preparation.inputs) {
    const Tensor& input = **inputs++;
    if (seen.dtype != input.dtype() || seen.shape != input.shape()) return false;
    if (seen.watched.is_valid() && !same_elements(seen.watched, input)) return false;
  }
  return true;
}

bool is_empty(const Fact& output) { return output.shape.element_count() == 0; }

/// Types were resolved from what the graph declares, but a list or a ref may yield something else.
void check_dtypes(const Node& node, Tensor* const* inputs) {
  for (const Port& port : input_ports(node)) {
    const DType given = (*inputs++)->dtype();
    if (port.arg->is_ref) {
      require(given == DType::kResource, "the input '{}' must be a variable, not a constant value",
              port.arg->name);
    } else {
      require(given == port.dtype, "the input '{}' must be {}, but is {}", port.arg->name,
              port.dtype, given);
    }
  }
}

/// An empty tensor can have huge sizes along its other axes, and an op may loop or allocate by
/// those. So they must stay within what a tensor with elements could have.
void check_empty_shape(const Shape& shape) {
  if (shape.element_count() != 0) return;
  constexpr int64_t kMostPlaces = std::numeric_limits<int64_t>::max() / sizeof(float);
  int64_t places = 1;
  for (const int64_t size : shape) places *= std::max<int64_t>(size, 1);
  if (is_within(Limit::kTensorBytes, std::min(places, kMostPlaces) * sizeof(float))) return;
  refuse_over(Limit::kTensorBytes,
              fmt::format("the shape {} is too large, though it has no elements", shape));
}

void prepare(const Node& node, Tensor* const* inputs, Preparation& preparation) {
  bool are_dtypes_checked = std::exchange(preparation.is_ready, false);
  preparation.op_state = nullptr;
  preparation.inputs.resize(node.inputs.size());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    are_dtypes_checked &= preparation.inputs[i].dtype == inputs[i]->dtype();
    preparation.inputs[i] = {inputs[i]->dtype(), inputs[i]->shape(), {}};
  }
  if (!are_dtypes_checked) check_dtypes(node, inputs);
  if (preparation.outputs.empty()) {
    for (const Port& port : output_ports(node)) preparation.outputs.push_back({port.dtype});
  }
  for (Fact& output : preparation.outputs) output = {output.dtype};

  if (node.def->infer != nullptr) {
    Infer context(node, inputs, preparation);
    node.def->infer(context);
  }
  preparation.has_work =
      node.def->effect != Effect::kPure || preparation.outputs.empty() ||
      !std::all_of(preparation.outputs.begin(), preparation.outputs.end(), is_empty);
  if (preparation.has_work) {
    for (const Preparation::Input& input : preparation.inputs) check_empty_shape(input.shape);
    for (const Fact& output : preparation.outputs) check_empty_shape(output.shape);
  }
  preparation.is_ready = true;
}

/// An op may already have taken its inputs, so they are described as they were prepared.
std::string describe_call(const Node& node, const Preparation& preparation) {
  constexpr size_t kMostInputsShown = 6;
  std::string text = describe(node);
  for (size_t i = 0; i < preparation.inputs.size(); ++i) {
    if (i > 0 && node.def->is_internal()) break;  // The other inputs are packed weights.
    if (i == kMostInputsShown) return text + ", ...";
    const Preparation::Input& input = preparation.inputs[i];
    text += (i == 0 ? " on " : ", ") + describe(input.dtype, input.shape);
  }
  return text;
}

}  // namespace

void run_node(const Node& node, const RunPorts& ports, Preparation& preparation,
              const RunServices& services) {
  try {
    if (!is_current(preparation, ports.inputs)) prepare(node, ports.inputs, preparation);
    Run context(node, ports, preparation, services);
    if (preparation.has_work) node.def->run(context);
    for (int i = 0; i < context.output_count(); ++i) {
      if (ports.outputs[i].is_valid() || !ports.is_needed[i]) continue;
      if (!is_empty(preparation.outputs[i])) fail(Code::kInternal, "output {} was not set", i);
      context.allocate_output(i, context.output_shape(i));
    }
  } catch (const std::exception&) {
    throw current_error(describe_call(node, preparation));
  }
}

std::vector<Tensor> evaluate(const Node& node, std::vector<Tensor> inputs) {
  std::vector<Tensor> outputs(output_ports(node).size());
  std::vector<Tensor*> input_pointers;
  input_pointers.reserve(inputs.size());
  for (Tensor& input : inputs) input_pointers.push_back(&input);
  const size_t flag_count = std::max(inputs.size(), outputs.size());
  const auto all_true = std::make_unique<bool[]>(flag_count);
  std::fill_n(all_true.get(), flag_count, true);

  const FlushDenormals float_mode;
  Preparation preparation;
  run_node(node, {input_pointers.data(), all_true.get(), outputs.data(), all_true.get()},
           preparation, {});
  return outputs;
}

}  // namespace tenon::core
