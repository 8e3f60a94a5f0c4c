// How an evaluator computes what a read asks for.
#include <algorithm>
#include <iterator>
#include <unordered_map>
#include <utility>

#include "ops/emit/graph_builder.h"
#include "runtime/evaluator.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/write_order.h"

namespace tenon::core {
namespace {

// A part has its own packed constants, so the cache holds only so many times the graph's nodes.
constexpr size_t kMostCopiesOfGraph = 16;

}  // namespace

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
    std::vector<NodeId> work = find_work(fetches, environment);
    if (work.empty()) return;
    check_assigned(work);
    placements_.clear();
    passing = runs_by_cells(work, fetches)
                  ? run_cells(std::move(work), fetches, environment)
                  : run(cached_part(kNoNode, work, fetches, environment), work);
    pool_.end_round();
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

void Evaluator::check_assigned(std::span<const NodeId> work) const {
  for (const NodeId id : work) {
    if (dependence_.roles[id].is_source && is_placeholder(graph_[id])) {
      fail(Code::kFailedPrecondition, "the input '{}' has not been assigned", graph_[id].name);
    }
  }
}

void Evaluator::note_computed(NodeId id) {
  NodeState& state = states_[id];
  if (state.is_stale || !dependence_.roles[id].is_alias) ++state.runs;
  state.is_stale = false;
  state.block = nullptr;
}

// Running a cell at a time

bool Evaluator::runs_by_cells(std::span<const NodeId> work, std::span<const Output> fetches) const {
  const auto is_entangled = [&](NodeId id) { return dependence_.roles[id].is_entangled; };
  const auto is_alias = [&](Output fetch) { return dependence_.roles[fetch.node].is_alias; };
  return std::ranges::none_of(work, is_entangled) && std::ranges::none_of(fetches, is_alias);
}

/// Gives the fetched tensors that are not kept.
std::vector<Tensor> Evaluator::run_cells(std::vector<NodeId> work, std::span<const Output> fetches,
                                         Environment& environment) {
  const std::vector<Role>& roles = dependence_.roles;
  std::erase_if(work, [&](NodeId id) { return roles[id].is_alias; });
  std::ranges::sort(work, {}, [&](NodeId id) { return roles[id].position; });
  std::vector<Output> passing;
  std::ranges::copy_if(fetches, std::back_inserter(passing), [&](Output fetch) {
    return !states_[fetch.node].is_held && !roles[fetch.node].is_kept;
  });
  const auto let_go = [&] {
    for (const Output fetch : passing) {
      states_[fetch.node].is_fetched = false;
      drop_values(fetch.node);
    }
  };

  std::vector<Tensor> results;
  std::vector<NodeId> nodes;
  const RunServices services{.threads = Threads(session_.config().threads),
                             .pool = session_.config().reuse_buffers ? &pool_ : nullptr,
                             .environment = &environment};
  try {
    for (const Output fetch : passing) states_[fetch.node].is_fetched = true;
    for (auto first = work.begin(), end = first; first != work.end(); first = end) {
      const NodeId cell = roles[*first].cell;
      end = std::find_if(first, work.end(), [&](NodeId id) { return roles[id].cell != cell; });
      list_with_aliases({first, end}, nodes);
      if (is_light(nodes)) {
        interpret(nodes, services);
      } else {
        run(cached_part(cell, nodes, {}, environment), nodes);
      }
    }
    for (const Output fetch : passing) {
      if (fetch.index != kEffect) results.push_back(held(fetch));
    }
  } catch (...) {
    for (const NodeId id : nodes) {
      states_[id].reads_left = 0;
      if (!states_[id].is_held) drop_values(id);
    }
    let_go();
    throw;
  }
  let_go();
  return results;
}

/// Sets `nodes` to those of `cell`, each after the aliases that it needs.
void Evaluator::list_with_aliases(std::span<const NodeId> cell, std::vector<NodeId>& nodes) {
  ++walks_;
  nodes.clear();
  const auto is_missing = [&](NodeId id) {
    return dependence_.roles[id].is_alias && states_[id].last_walk != walks_;
  };
  // An alias has one input at most, and that is an alias too.
  const auto add_chain = [&](NodeId id) {
    const auto first = std::ssize(nodes);
    while (is_missing(id)) {
      states_[nodes.emplace_back(id)].last_walk = walks_;
      if (!graph_[id].inputs.empty()) id = graph_[id].inputs[0].node;
    }
    std::reverse(nodes.begin() + first, nodes.end());
  };
  for (const NodeId id : cell) {
    for (const Output input : graph_[id].inputs) add_chain(input.node);
    for (const NodeId control : graph_[id].controls) add_chain(control);
    states_[nodes.emplace_back(id)].last_walk = walks_;
  }
}

/// Whether the nodes are better run one by one than as a plan.
bool Evaluator::is_light(std::span<const NodeId> nodes) {
  const auto is_small = [&](Output input) {
    if (!states_[input.node].is_held) return true;
    const Tensor& value = held(input);
    return value.size() <= NodeInterpreter::kMostElements && !kObjects.contains(value.dtype());
  };
  return std::ranges::all_of(nodes, [&](NodeId id) {
    return interpreter_.suits(id) && std::ranges::all_of(graph_[id].inputs, is_small);
  });
}

void Evaluator::interpret(std::span<const NodeId> nodes, const RunServices& services) {
  size_t most_inputs = 0;
  for (const NodeId id : nodes) {
    most_inputs = std::max(most_inputs, graph_[id].inputs.size());
    for (const Output input : graph_[id].inputs) ++states_[input.node].reads_left;
  }
  std::vector<Tensor*> inputs(most_inputs);
  const auto is_last_use = std::make_unique<bool[]>(most_inputs);
  const auto drop_if_spent = [&](NodeId id) {
    if (states_[id].reads_left == 0 && !states_[id].is_held) drop_values(id);
  };
  for (const NodeId id : nodes) {
    const std::vector<Output>& edges = graph_[id].inputs;
    for (size_t i = 0; i < edges.size(); ++i) {
      NodeState& source = states_[edges[i].node];
      held(edges[i]);  // This checks that there is such an output.
      inputs[i] = &source.values[edges[i].index];
      is_last_use[i] = source.reads_left == 1 && !source.is_held;
    }
    NodeState& state = states_[id];
    interpreter_.run(id, std::span(inputs).first(edges.size()), is_last_use.get(), state.values,
                     services);
    note_computed(id);
    state.is_held = holds_result(id);
    if (!dependence_.roles[id].is_alias && !state.values.empty()) {
      state.block = placements_.emplace_back(placement_of(state.values[0])).block;
    }
    for (const Output input : edges) {
      --states_[input.node].reads_left;
      drop_if_spent(input.node);
    }
    drop_if_spent(id);
  }
  inferred_ = nullptr;
}

// Running a plan

/// Plans the nodes of `work`. The plan's results are the fetches that are not kept, followed by all
/// the outputs of the kept nodes.
Evaluator::Part Evaluator::make_part(std::span<const NodeId> work, std::span<const Output> fetches,
                                     Environment& environment) {
  Part part;
  Body body;
  std::unordered_map<NodeId, NodeId> copies;
  for (const NodeId id : work) copies[id] = append(body, graph_[id]).node;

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
    if (!holds_result(id)) continue;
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

Evaluator::Part& Evaluator::cached_part(NodeId cell, std::span<const NodeId> work,
                                        std::span<const Output> fetches, Environment& environment) {
  std::vector<int32_t> key{cell};
  for (const NodeId id : work) key.push_back(states_[id].is_fetched ? kNoNode - 1 - id : id);
  key.push_back(kNoNode);
  for (const Output fetch : fetches) key.insert(key.end(), {fetch.node, fetch.index});
  auto found = parts_.find(key);
  if (found == parts_.end()) {
    while (nodes_in_parts_ > kMostCopiesOfGraph * dependence_.order.size()) {
      const auto oldest = std::ranges::min_element(
          parts_, {}, [](const auto& entry) { return entry.second.last_walk; });
      nodes_in_parts_ -= oldest->first.size();
      parts_.erase(oldest);
    }
    found = parts_.emplace(std::move(key), make_part(work, fetches, environment)).first;
    nodes_in_parts_ += found->first.size();
  }
  found->second.last_walk = walks_;
  return found->second;
}

void Evaluator::drop_parts(NodeId cell) {
  auto part = parts_.lower_bound({cell});
  for (; part != parts_.end() && part->first[0] == cell; part = parts_.erase(part)) {
    nodes_in_parts_ -= part->first.size();
  }
}

/// Holds the results that are kept, and gives the others.
std::vector<Tensor> Evaluator::run(const Part& part, std::span<const NodeId> work) {
  inferred_ = nullptr;
  std::vector<Placement> placements;
  std::vector<Tensor> results =
      part.executable->run([&](size_t i) { return held(part.arguments[i]); }, nullptr, &placements);
  for (auto id = work.rbegin(); id != work.rend(); ++id) {
    const Role& role = dependence_.roles[*id];
    NodeState& state = states_[*id];
    note_computed(*id);
    if (!holds_result(*id)) continue;
    const auto first = results.end() - role.output_count;
    state.values.assign(std::make_move_iterator(first), std::make_move_iterator(results.end()));
    state.is_held = true;
    results.erase(first, results.end());
  }
  for (Placement& placement : placements) {
    const std::string_view name = std::exchange(placement.node, {});  // It points into the part.
    const NodeId id = name.empty() || placement.output != 0 ? kNoNode : graph_.find(name);
    if (id != kNoNode && states_[id].last_walk == walks_) states_[id].block = placement.block;
  }
  placements_.insert(placements_.end(), placements.begin(), placements.end());
  return results;
}

const Tensor& Evaluator::held(Output output) const {
  const std::vector<Tensor>& values = states_[output.node].values;
  if (output.index >= std::ssize(values)) {
    fail("{} has no output {}", describe(graph_[output.node]), output.index);
  }
  return values[output.index];
}

}  // namespace tenon::core
