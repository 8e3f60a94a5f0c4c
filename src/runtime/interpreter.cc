#include "runtime/interpreter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/polling.h"
#include "graph/evaluate.h"
#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/state/variable.h"
#include "runtime/flops.h"

namespace tenon::core {
namespace {

constexpr size_t kMostOutputs = 16;

/// Whether the op runs as it is, and no pass of a plan has to rewrite it first.
bool runs_unplanned(const Node& node) {
  if (node.def == nullptr || node.def->run == nullptr || node.fault) return false;
  if (node.op == "VarHandleOp") {
    const int64_t count = declared_variable_shape(node).element_count();
    return count != kUnknown && count <= NodeInterpreter::kMostElements;
  }
  if (node.op == "Const") {
    return constant_weight(node) == nullptr &&
           node.attr<Tensor>("value").size() <= NodeInterpreter::kMostElements;
  }
  return node.def->effect == Effect::kPure || node.op == "ReadVariableOp";
}

}  // namespace

NodeInterpreter::Entry NodeInterpreter::make_entry(NodeId id) const try {
  Node node = graph_[id];
  if (!runs_unplanned(node) || flop_counter(node) != nullptr) return {};
  std::vector<DType> dtypes;
  for (const Output input : node.inputs) dtypes.push_back(graph_.dtype_of(input));
  resolve_types(node, dtypes);
  const std::vector<Port> outputs = output_ports(node);
  const auto needs_plan = [](const Port& port) {
    return port.arg->is_ref || kHalves.contains(port.dtype);
  };
  if (outputs.size() > kMostOutputs || std::ranges::any_of(outputs, needs_plan) ||
      std::ranges::any_of(input_ports(node), needs_plan)) {
    return {};
  }
  return {.suits = true, .node = std::move(node), .output_count = outputs.size()};
} catch (const Error&) {
  return {};  // A plan reports what is wrong with the node.
}

bool NodeInterpreter::suits(NodeId id) {
  if (id >= std::ssize(entries_)) entries_.resize(graph_.size());
  if (!entries_[id]) entries_[id] = std::make_unique<Entry>(make_entry(id));
  return entries_[id]->suits;
}

void NodeInterpreter::run(NodeId id, std::span<Tensor* const> inputs, const bool* is_last_use,
                          std::vector<Tensor>& outputs, const RunServices& services) {
  static constexpr auto kAllNeeded = [] {
    std::array<bool, kMostOutputs> all{};
    all.fill(true);
    return all;
  }();
  Entry& entry = *entries_[id];
  poll_interruption(1 + (inputs.empty() ? 0 : inputs[0]->size()));
  outputs.clear();
  outputs.resize(entry.output_count);
  run_node(entry.node, {inputs.data(), is_last_use, outputs.data(), kAllNeeded.data()},
           entry.preparation, services);
}

}  // namespace tenon::core
