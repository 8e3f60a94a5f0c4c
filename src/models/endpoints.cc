#include "models/endpoints.h"

#include <algorithm>
#include <array>
#include <functional>

#include "graph/node_sets.h"
#include "graph/node_types.h"
#include "graph/op.h"

namespace tenon::core {
namespace {

/// Ops that TensorFlow's builders add whether or not their results are used.
constexpr auto kLeftovers = std::to_array<std::string_view>(
    {"BroadcastGradientArgs", "Const", "ControlTrigger", "Enter", "Exit", "Merge", "Rank",
     "ReadVariableOp", "Shape", "ShapeN", "Size", "Switch", "ZerosLike"});

// A node may claim a million outputs in a few bytes. Nobody is after so many results.
constexpr int kMostOutputsOfResult = 1024;

bool writes(const Node& node) { return node.def != nullptr && node.def->effect == Effect::kWrite; }

/// Whether the node has a value that a person could ask for without changing anything.
bool is_result(const Graph& graph, const Node& node) {
  const auto awaits_write = [&](NodeId id) {
    return writes(graph[id]) && graph[id].op != "Assert";
  };
  const int count = output_count(node);
  return count > 0 && count <= kMostOutputsOfResult && !is_placeholder(node) && !writes(node) &&
         !node.op.ends_with("Summary") &&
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

/// For each node, whether its value depends on a placeholder.
std::vector<bool> follow_placeholders(const Graph& graph) {
  std::vector<std::vector<NodeId>> consumers(graph.size());
  std::vector<NodeId> pending;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_placeholder(graph[id])) pending.push_back(id);
    for (const Output input : graph[id].inputs) {
      if (input.node != kNoNode) consumers[input.node].push_back(id);
    }
  }
  std::vector<bool> follows(graph.size());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (follows[id]) continue;
    follows[id] = true;
    pending.insert(pending.end(), consumers[id].begin(), consumers[id].end());
  }
  return follows;
}

/// The nodes that no other node uses or waits for.
std::vector<NodeId> sinks(const Graph& graph) {
  std::vector<bool> is_used(graph.size());
  for (const Node& node : graph) {
    for (const Output input : node.inputs) {
      if (input.node != kNoNode) is_used[input.node] = true;
    }
    for (const NodeId control : node.controls) is_used[control] = true;
  }
  std::vector<NodeId> ids;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_used[id]) ids.push_back(id);
  }
  return ids;
}

/// Keeps the nodes that pass `test`, unless none does.
template <class Test>
void prefer(std::vector<NodeId>& ids, const Test& test) {
  if (std::any_of(ids.begin(), ids.end(), test)) std::erase_if(ids, std::not_fn(test));
}

}  // namespace

std::vector<Output> likely_outputs(const Graph& graph) {
  std::vector<NodeId> ids = sinks(graph);
  std::erase_if(ids, [&](NodeId id) { return !is_result(graph, graph[id]); });
  const std::vector<bool> follows_placeholder = follow_placeholders(graph);
  prefer(ids, [&](NodeId id) -> bool { return follows_placeholder[id]; });
  prefer(ids, [&](NodeId id) { return !is_leftover(graph, graph[id]); });

  std::vector<Output> outputs;
  for (const NodeId id : ids) {
    for (int i = 0, count = output_count(graph[id]); i < count; ++i) outputs.push_back({id, i});
  }
  return outputs;
}

Signature likely_signature(const Graph& graph) {
  const auto entry_for = [&](Output tensor) {
    const Node& node = graph[tensor.node];
    const std::string name = graph.name_of(tensor);
    return SignatureEntry{tensor.index == 0 ? node.name : name, name, graph.dtype_of(tensor),
                          declared_shape(node)};
  };
  Signature signature;
  std::vector<NodeId> roots;
  for (const Output output : likely_outputs(graph)) {
    signature.outputs.push_back(entry_for(output));
    roots.push_back(output.node);
  }
  const std::vector<bool> is_needed = ancestors(graph, std::move(roots));
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_needed[id] && is_placeholder(graph[id])) signature.inputs.push_back(entry_for({id, 0}));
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
