#include "runtime/evaluator.h"

#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/write_order.h"

namespace tenon::core {
namespace {

// Each has its own packed weights, so there are fewer than a session has plans.
constexpr size_t kMostParts = 16;

const Fact& fact_in(const std::vector<std::vector<Fact>>& facts, Output output) {
  static const Fact nothing_known;
  const std::vector<Fact>& outputs = facts[output.node];
  return output.index >= 0 && output.index < std::ssize(outputs) ? outputs[output.index]
                                                                 : nothing_known;
}

}  // namespace

Evaluator::Evaluator(Session& session, std::vector<Output> outputs)
    : session_(session), graph_(session.graph()), outputs_(std::move(outputs)) {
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
  for (const NodeId id : dependence_.order) {
    const Node& node = graph_[id];
    if (functional_kind(node, graph_.functions) == Functional::kNone) continue;
    if (count_outputs(node, graph_.functions) == dependence_.roles[id].output_count) continue;
    needs_analysis_ = true;
    invalidate({id});
  }
}

void Evaluator::use(NodeId id) {
  cover_graph();
  wishes_[id].is_read = true;
  needs_analysis_ |= !dependence_.roles[id].is_used;
}

/// Repeats the analysis if it is out of date, and invalidates the readers of changed variables.
void Evaluator::catch_up() {
  cover_graph();
  session_.enter([&](Environment& environment) {
    if (needs_analysis_) analyze(environment);
  });
  std::vector<NodeId> changed;
  for (size_t i = 0; i < variables_.size(); ++i) {
    const NodeId id = dependence_.variables[i];
    const uint64_t version = variables_[i]->version();
    if (std::exchange(states_[id].version, version) != version) changed.push_back(id);
  }
  invalidate(std::move(changed));
}

void Evaluator::analyze(Environment& environment) {
  dependence_ = find_dependence(graph_, wishes_);
  parts_.clear();
  inferred_ = nullptr;
  variables_.clear();
  for (const NodeId id : dependence_.variables) {
    variables_.push_back(variable_for(graph_[id], environment.resources()));
  }
  for (const NodeId id : dependence_.order) {
    if (!dependence_.roles[id].is_kept && !wishes_[id].is_given) drop_values(id);
  }
  needs_analysis_ = false;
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
    if (needs_analysis_) analyze(environment);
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

// Reading

std::vector<Tensor> Evaluator::evaluate(std::span<const Output> more) {
  std::vector<Output> fetches = outputs_;
  for (const Output fetch : more) use(fetches.emplace_back(fetch).node);
  catch_up();
  invalidate(dependence_.volatiles);
  return read(fetches);
}

std::vector<Tensor> Evaluator::read(std::span<const Output> fetches) {
  for (const Output fetch : fetches) use(fetch.node);
  catch_up();
  std::vector<Tensor> passing;  // The fetched tensors that are not kept.
  session_.enter([&](Environment& environment) {
    const std::vector<NodeId> work = find_work(fetches, environment);
    if (!work.empty()) passing = run(cached_part(work, fetches, environment), work);
  });
  std::vector<Tensor> results;
  auto next = passing.begin();
  for (const Output fetch : fetches) {
    if (fetch.index == kEffect) {
      results.emplace_back();
    } else if (states_[fetch.node].is_held) {
      results.push_back(held(fetch));
    } else {
      results.push_back(std::move(*next++));
    }
  }
  return results;
}

/// The nodes between the fetches and the values that are held.
std::vector<NodeId> Evaluator::walk(std::span<const Output> fetches) {
  ++walks_;
  std::vector<NodeId> work;
  const auto add = [&](NodeId id) {
    if (std::exchange(states_[id].last_walk, walks_) != walks_) work.push_back(id);
  };
  const auto need = [&](NodeId id) {
    if (!states_[id].is_held) add(id);
  };
  for (const Output fetch : fetches) need(fetch.node);
  for (size_t done = 0; done < work.size();) {
    const NodeId id = work[done++];
    const Node& node = graph_[id];
    for (const Output input : node.inputs) need(input.node);
    for (const NodeId control : node.controls) {
      if (states_[control].is_stale) add(control);
    }
    if (const NodeId next = dependence_.roles[id].next_in_region; next != kNoNode) add(next);
  }
  return work;
}

std::vector<NodeId> Evaluator::find_work(std::span<const Output> fetches,
                                         Environment& environment) {
  for (;;) {
    std::vector<NodeId> work = walk(fetches);
    std::vector<NodeId> repeated;
    std::vector<Output> constants;
    for (const NodeId id : work) {
      const Role& role = dependence_.roles[id];
      if (role.next_in_region != kNoNode && !states_[id].is_stale) repeated.push_back(id);
      if (role.is_constant && role.is_kept) constants.push_back({id, kEffect});
    }
    if (repeated.empty() && constants.empty()) return work;
    // Reading a value inside a region runs the whole region again. Its results may then differ, so
    // their readers become stale.
    invalidate(std::move(repeated));
    // Constants run first, as a part of their own. The remaining nodes are then the same as in
    // later reads, which can reuse their cached part.
    work = walk(constants);
    if (!work.empty()) run(make_part(work, {}, environment), work);
  }
}

/// Plans the nodes of `work`. The plan's results are the fetches that are not kept, followed by all
/// the outputs of the kept nodes.
Evaluator::Part Evaluator::make_part(std::span<const NodeId> work, std::span<const Output> fetches,
                                     Environment& environment) {
  Part part;
  Body body;
  std::unordered_map<NodeId, NodeId> copies;
  for (const NodeId id : work) {
    if (is_placeholder(graph_[id])) {
      fail(Code::kFailedPrecondition, "the input '{}' has not been assigned", graph_[id].name);
    }
    copies[id] = append(body, graph_[id]).node;
  }

  std::map<std::pair<NodeId, int32_t>, Output> stand_ins;
  const auto copy_of = [&](Output output) -> Output {
    const auto copy = copies.find(output.node);
    if (copy != copies.end()) return {copy->second, output.index};
    const auto [stand_in, is_new] = stand_ins.try_emplace({output.node, output.index});
    if (!is_new) return stand_in->second;
    const Tensor& value = held(output);
    const bool is_weight =
        dependence_.roles[output.node].is_constant && !kObjects.contains(value.dtype());
    Node node =
        is_weight ? make_constant(value) : make_argument(std::ssize(part.arguments), value.dtype());
    node.name = graph_[output.node].name;
    if (!is_weight) part.arguments.push_back(output);
    return stand_in->second = append(body, std::move(node));
  };

  for (const Output fetch : fetches) {
    if (states_[fetch.node].is_held || dependence_.roles[fetch.node].is_kept) continue;
    fetch.index == kEffect ? body.effects.push_back(copies[fetch.node])
                           : body.results.push_back(copy_of(fetch));
  }
  for (const NodeId id : work) {
    const NodeId copy = copies[id];
    std::vector<Output> inputs;
    for (const Output input : graph_[id].inputs) inputs.push_back(copy_of(input));
    body.nodes[copy].inputs = std::move(inputs);
    body.nodes[copy].controls.clear();
    for (const NodeId control : graph_[id].controls) {
      if (copies.contains(control)) body.nodes[copy].controls.push_back(copies[control]);
    }
    const Role& role = dependence_.roles[id];
    if (!role.is_kept) continue;
    if (role.output_count == 0) body.effects.push_back(copy);
    for (int32_t index = 0; index < role.output_count; ++index) {
      body.results.push_back({copy, index});
    }
  }
  body = prune(std::move(body));
  order_writes(body, graph_);
  part.executable =
      std::make_unique<Executable>([body = std::move(body)] { return body; }, part.arguments.size(),
                                   graph_.functions, session_.config(), environment, &pool_);
  return part;
}

Evaluator::Part& Evaluator::cached_part(std::span<const NodeId> work,
                                        std::span<const Output> fetches, Environment& environment) {
  std::vector<int32_t> key(work.begin(), work.end());
  key.push_back(kNoNode);
  for (const Output fetch : fetches) key.insert(key.end(), {fetch.node, fetch.index});
  auto found = parts_.find(key);
  if (found == parts_.end()) {
    if (parts_.size() == kMostParts) {
      parts_.erase(std::ranges::min_element(
          parts_, {}, [](const auto& entry) { return entry.second.last_walk; }));
    }
    found = parts_.emplace(std::move(key), make_part(work, fetches, environment)).first;
  }
  found->second.last_walk = walks_;
  return found->second;
}

/// Holds the results that are kept, and gives the others.
std::vector<Tensor> Evaluator::run(const Part& part, std::span<const NodeId> work) {
  inferred_ = nullptr;
  std::vector<Tensor> results = part.executable->run(
      [&](size_t i) { return held(part.arguments[i]); }, nullptr, &placements_);
  for (auto id = work.rbegin(); id != work.rend(); ++id) {
    const Role& role = dependence_.roles[*id];
    NodeState& state = states_[*id];
    if (state.is_stale || !role.is_alias) ++state.runs;
    state.is_stale = false;
    state.block = nullptr;
    if (!role.is_kept) continue;
    const auto first = results.end() - role.output_count;
    state.values.assign(std::make_move_iterator(first), std::make_move_iterator(results.end()));
    state.is_held = true;
    results.erase(first, results.end());
  }
  for (Placement& placement : placements_) {
    const std::string_view name = std::exchange(placement.node, {});  // It points into the part.
    const NodeId id = name.empty() || placement.output != 0 ? kNoNode : graph_.find(name);
    if (id != kNoNode && states_[id].last_walk == walks_) states_[id].block = placement.block;
  }
  return results;
}

const Tensor& Evaluator::held(Output output) const {
  const std::vector<Tensor>& values = states_[output.node].values;
  if (output.index >= std::ssize(values)) {
    fail("{} has no output {}", describe(graph_[output.node]), output.index);
  }
  return values[output.index];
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
