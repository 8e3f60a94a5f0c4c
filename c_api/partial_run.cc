#include "c_api/partial_run.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/node_sets.h"
#include "graph/op.h"
#include "models/topology.h"
#include "ops/flow/control.h"
#include "ops/state/variable.h"
#include "runtime/executable.h"
#include "transforms/prune.h"

namespace tenon::c_api {
namespace {

/// Whether the node gives the same thing in every step, at no cost.
bool is_timeless(const core::Node& node) {
  return core::is_variable(node) ||
         (node.def != nullptr && node.inputs.empty() &&
          (node.def->effect == core::Effect::kHandle || node.op == "Const"));
}

}  // namespace

PartialRun::PartialRun(const core::Graph& graph, std::span<const std::string> feeds,
                       std::span<const std::string> fetches, std::span<const std::string> targets) {
  std::vector<core::NodeId> roots;
  for (const auto names : {feeds, fetches, targets}) {
    for (const std::string& name : names) roots.push_back(graph.node_named(name));
  }
  graph_ = copy_nodes(graph, ancestors(graph, std::move(roots)));
  for (const std::string& name : feeds) progress_.unfed.insert(place_named(name));
  for (const std::string& name : fetches) progress_.unfetched.insert(place_named(name));
  for (const std::string& name : targets) progress_.targets.push_back(graph_.node_named(name));

  const core::Topology topology(graph_);
  for (core::NodeId id = 0; id < graph_.size(); ++id) is_nested_.push_back(topology.is_nested(id));
  has_run_.resize(graph_.size());
}

std::vector<Tensor> PartialRun::step(core::Session& session, std::span<const core::Feed> feeds,
                                     std::span<const std::string> fetches) {
  const std::lock_guard lock(mutex_);
  Progress next = progress_;
  const auto take = [&](std::set<Place>& open, std::string_view name, std::string_view verb) {
    const bool is_known = node_of(graph_, name) != core::kNoNode;
    if (!is_known)
      fail(Code::kNotFound, "the partial run was not set up for '{}' to be {}", name, verb);
    require(open.erase(place_named(name)) > 0,
            "'{0}' has been {1} already, or the partial run was not set up for it to be {1}", name,
            verb);
    return place_named(name);
  };
  for (const core::Feed& feed : feeds) {
    const Place place = take(next.unfed, feed.name, "fed");
    const DType declared = graph_.dtype_of({place.first, place.second});
    require(declared == feed.value.dtype() || declared == DType::kInvalid,
            "the input '{}' must be {}, but was given {}", feed.name, declared, feed.value.dtype());
    next.values[place] =
        feed.value.clone();  // The client's memory may change before the next step.
  }
  std::vector<Place> wanted;
  for (const std::string& name : fetches) wanted.push_back(take(next.unfetched, name, "fetched"));

  const auto is_input = [&](Place place) {
    return next.values.contains(place) || next.unfed.contains(place);
  };
  const auto is_unfed = [&](Place place) { return next.unfed.contains(place); };
  std::vector<core::NodeId> targets;
  std::erase_if(next.targets, [&](core::NodeId id) {
    const bool is_ready = std::ranges::none_of(need_of({}, {id}, is_input).inputs, is_unfed);
    if (is_ready) targets.push_back(id);
    return is_ready;
  });
  const Need now = need_of(wanted, targets, is_input);
  for (const auto& [id, index] : now.inputs) {
    require(!is_unfed({id, index}), "the fetches need '{}', which has not been fed yet",
            graph_.name_of({id, index}));
  }
  refuse_repeats(now);

  const std::vector<Place> kept = tensors_to_keep(next, now);
  wanted.insert(wanted.end(), kept.begin(), kept.end());
  std::vector<core::Output> outputs;
  for (const auto& [id, index] : wanted) outputs.push_back({id, index});
  std::vector<core::CutFeed> inputs;
  std::vector<Tensor> arguments;
  for (const auto& [place, value] : next.values) {
    inputs.push_back({{place.first, place.second}, value.dtype(), value.shape()});
    arguments.push_back(value);
  }
  std::vector<Tensor> results;
  session.enter([&](core::Environment& environment) {
    core::Executable executable([&] { return cut(graph_, inputs, outputs, targets); },
                                inputs.size(), graph_.functions, session.config(), environment);
    results = executable.run([&](size_t i) { return arguments[i]; });
    for (Tensor& result : results) result = result.clone();
  });

  for (size_t i = 0; i < kept.size(); ++i) next.values[kept[i]] = results[fetches.size() + i];
  results.resize(fetches.size());
  progress_ = std::move(next);
  note_finished(now);
  return results;
}

bool PartialRun::is_finished() {
  const std::lock_guard lock(mutex_);
  return progress_.unfed.empty() && progress_.unfetched.empty();
}

PartialRun::Place PartialRun::place_named(std::string_view name) const {
  const core::Output tensor = graph_.output_named(name);
  return {tensor.node, tensor.index};
}

PartialRun::Need PartialRun::need_of(std::vector<Place> tensors, std::vector<core::NodeId> targets,
                                     FunctionRef<bool(Place)> is_given) const {
  Need need{std::vector<bool>(graph_.size()), {}};
  while (!tensors.empty() || !targets.empty()) {
    const bool is_tensor = !tensors.empty();
    const Place place = is_tensor ? tensors.back() : Place(targets.back(), 0);
    is_tensor ? tensors.pop_back() : targets.pop_back();
    const core::Node& node = graph_[place.first];
    if ((is_tensor || is_placeholder(node)) && is_given(place)) {
      need.inputs.insert(place);
    } else if (!need.nodes[place.first]) {
      need.nodes[place.first] = true;
      for (const core::Output input : node.inputs) tensors.emplace_back(input.node, input.index);
      targets.insert(targets.end(), node.controls.begin(), node.controls.end());
    }
  }
  return need;
}

std::vector<PartialRun::Place> PartialRun::tensors_to_keep(const Progress& next,
                                                           const Need& now) const {
  const auto is_input = [&](Place place) {
    return next.values.contains(place) || next.unfed.contains(place);
  };
  const Need later =
      need_of({next.unfetched.begin(), next.unfetched.end()}, next.targets, [&](Place place) {
        const core::NodeId id = place.first;
        return is_input(place) || (now.nodes[id] && !is_nested_[id] && !is_timeless(graph_[id]));
      });
  std::vector<Place> kept;
  std::ranges::remove_copy_if(later.inputs, std::back_inserter(kept), is_input);
  return kept;
}

/// A branch or loop that two steps need runs in both, which shows only if it has effects.
void PartialRun::refuse_repeats(const Need& now) const {
  for (core::NodeId id = 0; id < graph_.size(); ++id) {
    const core::Node& node = graph_[id];
    if (!now.nodes[id] || !has_run_[id] || is_timeless(node) || node.def == nullptr) continue;
    if (flow_of(node) != core::Flow::kNone || !is_stateful(node, graph_.functions)) continue;
    fail(Code::kUnimplemented,
         "{} is in a branch or loop that an earlier step ran; fetch all the results of that in one "
         "step",
         describe(node));
  }
}

void PartialRun::note_finished(const Need& now) {
  const auto is_over = [&](core::NodeId id) { return now.nodes[id] && !is_nested_[id]; };
  std::erase_if(progress_.targets, is_over);
  for (core::NodeId id = 0; id < graph_.size(); ++id) {
    if (now.nodes[id]) has_run_[id] = true;
    std::erase_if(graph_.edit(id).controls, is_over);
  }
}

}  // namespace tenon::c_api
