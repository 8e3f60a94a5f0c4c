#include "runtime/evaluator.h"

#include <algorithm>
#include <utility>

#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/emit/graph_builder.h"
#include "ops/state/variable.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

const Fact& fact_in(const std::vector<std::vector<Fact>>& facts, Output output) {
  static const Fact nothing_known;
  const std::vector<Fact>& outputs = facts[output.node];
  return output.index >= 0 && output.index < std::ssize(outputs) ? outputs[output.index]
                                                                 : nothing_known;
}

}  // namespace

Evaluator::Evaluator(Session& session, std::vector<Output> outputs)
    : session_(session),
      graph_(session.graph()),
      outputs_(std::move(outputs)),
      interpreter_(graph_) {
  cover_graph();
  for (const Output output : outputs_) wishes_[output.node] = {.is_read = true, .is_kept = true};
}

// Tracking what is stale

/// Makes room for the nodes that were added to the graph.
void Evaluator::cover_graph() {
  if (std::ssize(states_) == graph_.size()) return;
  wishes_.resize(graph_.size());
  states_.resize(graph_.size());
  dependence_.roles.resize(graph_.size());
  inferred_ = nullptr;
  // A gradient gives more outputs to the calls, conditionals and loops that it passes through.
  for (const NodeId id : dependence_.functionals) {
    if (count_outputs(graph_[id], graph_.functions) == dependence_.roles[id].output_count) continue;
    needs_analysis_ = true;
    invalidate({id});
  }
}

void Evaluator::use(NodeId id) {
  cover_graph();
  wishes_[id].is_read = true;
  if (!dependence_.roles[id].is_used) new_roots_.push_back(id);
}

/// Repeats the analysis if it is out of date, and invalidates the readers of changed variables.
void Evaluator::catch_up() {
  cover_graph();
  session_.enter([&](Environment& environment) { analyze(environment); });
  std::vector<NodeId> changed;
  for (size_t i = 0; i < variables_.size(); ++i) {
    const NodeId id = dependence_.variables[i];
    const uint64_t version = variables_[i]->version();
    if (std::exchange(states_[id].version, version) != version) changed.push_back(id);
  }
  invalidate(std::move(changed));
}

void Evaluator::analyze(Environment& environment) {
  if (!needs_analysis_ && new_roots_.empty()) return;
  inferred_ = nullptr;
  // If anything below throws, the next analysis starts afresh.
  if (std::exchange(needs_analysis_, true) || !extend_analysis()) {
    dependence_ = find_dependence(graph_, wishes_);
    parts_.clear();
    nodes_in_parts_ = 0;
    variables_.clear();
    for (const NodeId id : dependence_.order) {
      if (!dependence_.roles[id].is_kept && !wishes_[id].is_given) drop_values(id);
    }
  }
  for (const NodeId id : std::span(dependence_.variables).subspan(variables_.size())) {
    variables_.push_back(variable_for(graph_[id], environment.resources()));
  }
  new_roots_.clear();
  needs_analysis_ = false;
}

/// Takes in the nodes that are newly read, if that can be done without going over all the others.
bool Evaluator::extend_analysis() {
  std::vector<NodeId> now_kept;
  if (!extend_dependence(dependence_, graph_, wishes_, new_roots_, now_kept)) return false;
  for (const NodeId id : now_kept) drop_parts(dependence_.roles[id].cell);
  if (!now_kept.empty()) drop_parts(kNoNode);
  return true;
}

void Evaluator::drop_values(NodeId id) {
  inferred_ = nullptr;  // It may share their buffers, which could then not be recycled.
  NodeState& state = states_[id];
  for (Tensor& value : state.values) pool_.recycle(value);
  state.values.clear();
  state.is_held = false;
}

/// Marks the nodes and their descendants as stale.
void Evaluator::invalidate(std::vector<NodeId> nodes) {
  while (!nodes.empty()) {
    const NodeId id = nodes.back();
    nodes.pop_back();
    NodeState& state = states_[id];
    if (state.is_stale || wishes_[id].is_cut_off()) continue;
    state.is_stale = true;
    drop_values(id);
    const Role& role = dependence_.roles[id];
    nodes.insert(nodes.end(), role.readers.begin(), role.readers.end());
    if (role.next_in_region != kNoNode) nodes.push_back(role.next_in_region);
  }
}

// Assigning

/// The input, or the node that names the variable.
NodeId Evaluator::assigned_node(Output target) const {
  const Node& node = graph_[target.node];
  const bool is_read = node.op == "ReadVariableOp" && node.inputs.size() == 1;
  const NodeId id = is_read ? node.inputs[0].node : target.node;
  if (!is_variable(graph_[id]) && !is_input(node)) {
    fail("'{}' cannot be assigned: it is {}, not an input or a variable", node.name,
         node.op == "Const" ? "a constant" : "computed by " + node.op);
  }
  if (wishes_[target.node].is_frozen) {
    fail(Code::kFailedPrecondition, "'{}' cannot be assigned: it is frozen", graph_[id].name);
  }
  return id;
}

Fact Evaluator::accepted_by(Output target) {
  cover_graph();
  const Node& node = graph_[assigned_node(target)];
  return {node.attr<DType>("dtype"),
          is_variable(node) ? declared_variable_shape(node) : declared_shape(node)};
}

void Evaluator::assign(std::span<const Assignment> assignments) {
  for (const auto& [target, value] : assignments) {
    const Fact accepted = accepted_by(target);
    if (value.dtype() == accepted.dtype && compatible(value.shape(), accepted.shape)) continue;
    fail("'{}' must be {}, but was given {}", graph_[assigned_node(target)].name,
         describe(accepted.dtype, accepted.shape), describe(value));
  }
  session_.enter([&](Environment& environment) {
    analyze(environment);
    for (const auto& [target, value] : assignments) {
      const NodeId id = assigned_node(target);
      if (is_variable(graph_[id])) {
        variable_for(graph_[id], environment.resources())->assign(value);
        continue;
      }
      drop_values(id);
      NodeState& state = states_[id];
      state.values.push_back(value);
      state.is_held = true;
      state.is_stale = false;
      invalidate(dependence_.roles[id].readers);
      const bool has_edges = !graph_[id].inputs.empty() || !graph_[id].controls.empty();
      needs_analysis_ |= !std::exchange(wishes_[id].is_given, true) && has_edges;
    }
  });
}

void Evaluator::freeze(NodeId id) {
  use(id);
  catch_up();
  const Role& role = dependence_.roles[id];
  require(!role.is_guarded, "'{}' cannot be frozen: it is inside a branch or a loop",
          graph_[id].name);
  require(graph_[id].op != "VarHandleOp", "'{}' is a handle: freeze the value that is read from it",
          graph_[id].name);
  std::vector<Output> fetches{{id, kEffect}};
  for (int32_t index = 0; index < role.output_count; ++index) fetches.push_back({id, index});
  const std::vector<Tensor> values = read(fetches);
  states_[id].values.assign(values.begin() + 1, values.end());
  states_[id].is_held = true;
  states_[id].is_stale = false;
  wishes_[id].is_frozen = needs_analysis_ = true;
}

void Evaluator::unfreeze(NodeId id) {
  cover_graph();
  if (!std::exchange(wishes_[id].is_frozen, false)) return;
  needs_analysis_ = true;
  catch_up();
  invalidate({id});
}

void Evaluator::keep(NodeId id) {
  use(id);
  needs_analysis_ |= !std::exchange(wishes_[id].is_kept, true);
}

// Inspecting

const std::vector<NodeId>& Evaluator::used_nodes() {
  catch_up();
  return dependence_.order;
}

const Evaluator::Inferred& Evaluator::inferred() {
  catch_up();
  if (inferred_) return *inferred_;
  auto inferred = std::make_unique<Inferred>();
  inferred->facts.resize(graph_.size());
  for (NodeId id = 0; id < graph_.size(); ++id) {
    for (const Tensor& value : states_[id].values) {
      inferred->facts[id].push_back({value.dtype(), value.shape(), value});
    }
  }
  for (const NodeId id : dependence_.order) {
    if (!states_[id].is_held) inferred->facts[id] = infer(id, *inferred);
    for (int32_t index = 0; index < dependence_.roles[id].output_count; ++index) {
      if (const void* block = block_of({id, index})) {
        inferred->block_numbers.emplace(block, std::ssize(inferred->block_numbers));
      }
    }
  }
  return *(inferred_ = std::move(inferred));
}

std::vector<Fact> Evaluator::infer(NodeId id, const Inferred& known) const {
  Node node = graph_[id];
  if (node.def == nullptr || node.fault) return {};
  std::vector<const Fact*> inputs;
  std::vector<DType> dtypes;
  for (const Output input : node.inputs) {
    dtypes.push_back(inputs.emplace_back(&fact_in(known.facts, input))->dtype);
  }
  try {
    resolve_types(node, dtypes);
    return infer_node(node, inputs);
  } catch (const Error&) {
    return {};  // Other inputs may be assigned yet. If not, a read reports the mismatch.
  }
}

const void* Evaluator::block_of(Output output) const {
  const NodeState& state = states_[output.node];
  if (wishes_[output.node].is_given || output.index == kEffect) return nullptr;
  if (state.is_held) return placement_of(held(output)).block;
  return output.index == 0 ? state.block : nullptr;
}

const Fact& Evaluator::fact(Output output) { return fact_in(inferred().facts, output); }

ValueStatus Evaluator::status(Output output) {
  const Inferred& known = inferred();
  const NodeState& state = states_[output.node];
  const Role& role = dependence_.roles[output.node];
  ValueStatus status{.shape = fact_in(known.facts, output).shape,
                     .is_valid = state.is_held || role.is_alias,
                     .is_kept = state.is_held || role.is_kept || role.is_alias,
                     .is_frozen = wishes_[output.node].is_frozen,
                     .runs = state.runs};
  const auto block = known.block_numbers.find(block_of(output));
  if (block != known.block_numbers.end()) status.block = block->second;
  return status;
}

size_t Evaluator::activation_bytes() {
  catch_up();
  std::vector<Placement> placements = placements_;
  for (const NodeId id : dependence_.order) {
    if (wishes_[id].is_given || dependence_.roles[id].is_constant) continue;
    for (const Tensor& value : states_[id].values) placements.push_back(placement_of(value));
  }
  return activation_memory(placements).held;
}

}  // namespace tenon::core
