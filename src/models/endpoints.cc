#include "models/endpoints.h"

#include <algorithm>
#include <array>
#include <functional>

#include "graph/node_sets.h"
#include "graph/node_types.h"
#include "graph/op.h"
#include "models/topology.h"
#include "models/training_graph.h"
#include "transforms/infer_shapes.h"

namespace tenon::core {
namespace {

/// Ops that TensorFlow's builders add whether or not their results are used.
constexpr auto kLeftovers = std::to_array<std::string_view>(
    {"BroadcastGradientArgs", "Const", "ControlTrigger", "Enter", "Exit", "Merge", "Rank",
     "ReadVariableOp", "Shape", "ShapeN", "Size", "Switch", "ZerosLike"});

// A node may claim a million outputs in a few bytes. Nobody is after so many results.
constexpr int kMostOutputsOfResult = 1024;

bool writes(const Node& node) { return node.def != nullptr && node.def->effect == Effect::kWrite; }

/// Whether the node makes or handles a queue or an iterator. Tenon may lack its op.
bool is_pipeline_part(const Node& node) {
  const std::string_view op = node.op;
  return op.find("Queue") != op.npos || op.find("Iterator") != op.npos;
}

/// Whether the node has a value that a person could ask for without changing anything.
bool is_result(const Graph& graph, const Node& node) {
  const auto awaits_write = [&](NodeId id) {
    return writes(graph[id]) && graph[id].op != "Assert";
  };
  const int count = output_count(node);
  return count > 0 && count <= kMostOutputsOfResult && !is_placeholder(node) && !writes(node) &&
         !node.op.ends_with("Summary") && !is_pipeline_part(node) &&
         std::none_of(node.controls.begin(), node.controls.end(), awaits_write);
}

bool is_leftover(const Graph& graph, const Node& node) {
  if (node.op != "Identity") return std::ranges::find(kLeftovers, node.op) != kLeftovers.end();
  if (node.inputs.empty() || node.inputs[0].node == kNoNode) return false;
  const Node& source = graph[node.inputs[0].node];
  const bool leaves_loop = source.op.ends_with("While") && node.name.starts_with(source.name + '/');
  // An optimiser passes each gradient on like this, whether or not it applies that one.
  const bool gates_gradient = !node.controls.empty() && node.attrs.find("_class") != nullptr;
  return source.op == "Switch" || leaves_loop || gates_gradient;
}

/// TensorFlow 1's recurrent layers leave the sizes of their zero states unused, and the least of
/// the sequences' lengths.
std::vector<bool> recurrent_leftovers(const Graph& graph, const Topology& topology) {
  const std::vector<bool> is_size = topology.descendants(
      [&](NodeId id) { return graph[id].op == "Shape"; },
      [&](NodeId id) { return graph[id].op == "StridedSlice" || graph[id].op == "ExpandDims"; });
  std::vector<bool> has_maximum(graph.size());
  const auto reduces = [](const Node& node, std::string_view op) {
    return node.op == op && !node.inputs.empty() && node.inputs[0].node != kNoNode;
  };
  for (const Node& node : graph) {
    if (reduces(node, "Max")) has_maximum[node.inputs[0].node] = true;
  }
  std::vector<bool> leftovers(graph.size());
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    leftovers[id] = reduces(node, "Min") ? has_maximum[node.inputs[0].node] &&
                                               graph.dtype_of({id, 0}) == DType::kInt32
                                         : node.op == "ExpandDims" && is_size[id];
  }
  return leftovers;
}

/// Keeps the nodes that pass `test`, unless none does.
template <class Test>
void prefer(std::vector<NodeId>& ids, const Test& test) {
  if (std::any_of(ids.begin(), ids.end(), test)) std::erase_if(ids, std::not_fn(test));
}

std::vector<Output> outputs_of(const Graph& graph, const std::vector<NodeId>& ids) {
  std::vector<Output> outputs;
  for (const NodeId id : ids) {
    for (int i = 0, count = output_count(graph[id]); i < count; ++i) outputs.push_back({id, i});
  }
  return outputs;
}

std::vector<NodeId> producers_of(std::span<const Output> tensors) {
  std::vector<NodeId> ids;
  for (const Output tensor : tensors) ids.push_back(tensor.node);
  return ids;
}

/// In a training graph, a floating-point scalar is a loss or a metric.
void drop_scalars(const Graph& graph, std::vector<Output>& tensors) try {
  const std::vector<Fact> facts = infer_shapes(graph, {}, tensors);
  std::vector<Output> kept;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (facts[i].shape.rank() != 0 || !kFloating.contains(facts[i].dtype))
      kept.push_back(tensors[i]);
  }
  tensors = std::move(kept);
} catch (const Error&) {
  return;  // A run that needs the damaged part reports it.
}

/// Whether there are results that need what look like labels, and all of those are scalars.
bool ends_in_losses(const Graph& graph, std::vector<NodeId> results, const Training& training) {
  std::erase_if(results, [&](NodeId id) -> bool { return training.is_for_inference[id]; });
  std::vector<Output> tensors = outputs_of(graph, results);
  drop_scalars(graph, tensors);
  return !results.empty() && tensors.empty();
}

/// The tensors that nothing uses come first, since the author made them for inference.
std::vector<Output> with_predictions(const Graph& graph, std::vector<Output> unused,
                                     const Training& training) {
  // A prediction seldom has more forms than logits, probabilities and classes.
  constexpr size_t kMostForms = 3;
  drop_scalars(graph, unused);
  const std::vector<bool> is_covered = ancestors(graph, producers_of(unused));
  // A copy of the model that serves inference has inputs of its own, and makes the other needless.
  const auto has_same_inputs = [&](Output tensor) {
    return unused.empty() || std::ranges::all_of(open_inputs(graph, {tensor.node}, {}),
                                                 [&](const OpenInput& input) -> bool {
                                                   return is_covered[input.tensor.node];
                                                 });
  };
  // Each test walks the graph, and an unrolled loop has a head for every step.
  const auto first_heads = [](std::span<const Output> tensors) {
    constexpr size_t kMostHeads = 32;
    return tensors.first(std::min(tensors.size(), kMostHeads));
  };
  std::vector<Output> outputs = unused;
  const auto offer = [&](std::span<const Output> tensors, bool are_covered, size_t most) {
    for (const Output tensor : tensors) {
      if (outputs.size() >= most) return;
      if (is_covered[tensor.node] != are_covered || std::ranges::count(outputs, tensor) > 0)
        continue;
      if (has_same_inputs(tensor)) outputs.push_back(tensor);
    }
  };
  offer(first_heads(training.predictions), false, SIZE_MAX);
  offer(first_heads(training.refinements), false, kMostForms);
  offer(training.predictions, true, kMostForms);
  offer(training.refinements, true, kMostForms);
  return outputs;
}

}  // namespace

std::vector<Output> likely_outputs(const Graph& graph) {
  const Topology topology(graph);
  std::vector<NodeId> ids;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (topology.is_sink(id) && is_result(graph, graph[id])) ids.push_back(id);
  }
  const std::vector<bool> follows_input = topology.descendants(
      [&](NodeId id) { return is_placeholder(graph[id]) || reads_pipeline(graph[id]); },
      [](NodeId) { return true; });
  const std::vector<bool> is_recurrent_leftover = recurrent_leftovers(graph, topology);
  const auto is_deliberate = [&](NodeId id) {
    return !topology.is_nested(id) && !is_leftover(graph, graph[id]) && !is_recurrent_leftover[id];
  };

  std::vector<NodeId> unused = ids;
  prefer(ids, [&](NodeId id) -> bool { return follows_input[id]; });
  prefer(ids, is_deliberate);

  const std::optional<Training> training = find_training(graph, topology);
  if (training && (training->is_evident || ends_in_losses(graph, ids, *training))) {
    std::erase_if(unused,
                  [&](NodeId id) { return !training->is_for_inference[id] || !is_deliberate(id); });
    std::vector<Output> outputs = with_predictions(graph, outputs_of(graph, unused), *training);
    if (!outputs.empty()) return outputs;
  }
  return outputs_of(graph, ids);
}

Signature likely_signature(const Graph& graph) {
  const auto entry_for = [&](Output tensor, Shape shape) {
    const std::string name = graph.name_of(tensor);
    return SignatureEntry{tensor.index == 0 ? graph[tensor.node].name : name, name,
                          graph.dtype_of(tensor), std::move(shape)};
  };
  Signature signature;
  const std::vector<Output> outputs = likely_outputs(graph);
  for (const Output output : outputs) {
    signature.outputs.push_back(entry_for(output, declared_shape(graph[output.node])));
  }
  for (const OpenInput& input : open_inputs(graph, producers_of(outputs), {})) {
    if (!input.is_optional) signature.inputs.push_back(entry_for(input.tensor, input.shape));
  }
  std::ranges::sort(signature.inputs, {}, &SignatureEntry::key);
  std::ranges::sort(signature.outputs, {}, &SignatureEntry::key);
  return signature;
}

int output_count(const Node& node) {
  try {
    return node.def == nullptr ? 1 : static_cast<int>(output_ports(node).size());
  } catch (const Error&) {
    return 1;
  }
}

}  // namespace tenon::core
