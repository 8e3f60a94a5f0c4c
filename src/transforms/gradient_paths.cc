#include "transforms/gradient_paths.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/vjp.h"
#include "transforms/differentiate_custom.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

/// None if the node is damaged, which is reported when it is differentiated or run.
std::vector<FunctionAttr> sound_callees(const Node& node, const FunctionLibrary& library) {
  try {
    return callees_of(node, library);
  } catch (const Error&) {
    return {};
  }
}

/// Empty where the attributes do not tell.
std::vector<Port> declared_outputs(const Node& node) {
  try {
    return node.def == nullptr ? std::vector<Port>() : output_ports(node);
  } catch (const Error&) {
    return {};
  }
}

/// The reflexive and transitive closure of the paths through one step of a loop.
Paths repeated(const Paths& step) {
  Paths paths;
  for (int32_t output = 0; output < std::ssize(step); ++output) {
    Positions& reached = paths.emplace_back(Positions{output});
    std::vector<bool> is_reached(step.size());
    is_reached[output] = true;
    for (size_t done = 0; done < reached.size(); ++done) {
      for (const int32_t input : step[reached[done]]) {
        if (!is_reached[input]) reached.push_back(input);
        is_reached[input] = true;
      }
    }
  }
  return paths;
}

}  // namespace

bool may_carry_gradient(DType dtype) {
  return (kInexact | kObjects).contains(dtype) || dtype == DType::kInvalid;
}

Positions inputs_behind(const Node& node, const Paths& paths, int32_t output) {
  if (output >= 0 && output < std::ssize(paths)) return paths[output];
  Positions all(node.inputs.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

Paths GradientPaths::through(const Node& node) {
  summarize_callees(node);
  return known_paths(node);
}

bool GradientPaths::writes_resources(const Node& node) {
  summarize_callees(node);
  return is_known_to_write(node);
}

/// Summarises callees before their callers. A function that recurses sees the default summary of
/// itself, which assumes the worst.
void GradientPaths::summarize_callees(const Node& node) {
  std::vector<std::pair<std::string, const Body*>> pending;  // With a body once it was entered.
  const auto push_callees = [&](const Node& caller) {
    for (FunctionAttr& callee : sound_callees(caller, library_)) {
      pending.emplace_back(std::move(callee.name), nullptr);
    }
  };
  for (push_callees(node); !pending.empty();) {
    const auto [name, entered] = std::move(pending.back());
    pending.pop_back();
    try {
      if (entered != nullptr) {
        summaries_[name] = summarize(*entered);
      } else if (summaries_.try_emplace(name).second) {
        const Body& body = find_function(library_, name).body();
        pending.emplace_back(name, &body);
        std::ranges::for_each(body.nodes, push_callees);
      }
    } catch (const Error&) {
      continue;  // It is reported if the function is differentiated.
    }
  }
}

GradientPaths::Summary GradientPaths::summarize(const Body& body) const {
  Summary summary{.writes_resources = false};
  std::vector<Paths> paths;
  std::vector<std::vector<Port>> ports;
  for (const Node& node : body.nodes) {
    paths.push_back(known_paths(node));
    ports.push_back(declared_outputs(node));
    summary.writes_resources |= is_known_to_write(node);
  }
  for (const Output result : body.results) {
    Positions& arguments = summary.paths.emplace_back();
    std::set<std::pair<NodeId, int32_t>> seen;
    for (std::vector<Output> pending{result}; !pending.empty();) {
      const auto [id, index] = pending.back();
      pending.pop_back();
      const Node& node = body.nodes[id];
      const bool is_declared = index >= 0 && index < std::ssize(ports[id]);
      if (is_declared && !may_carry_gradient(ports[id][index].dtype)) continue;
      const bool is_stopped = node.def != nullptr && node.def->vjp == vjp_zero;
      if (is_stopped && !has_custom_gradient(node, library_)) continue;
      if (!seen.emplace(id, index).second) continue;
      if (node.op == "_Arg") arguments.push_back(static_cast<int32_t>(node.attr<int64_t>("index")));
      for (const int32_t input : inputs_behind(node, paths[id], index)) {
        pending.push_back(node.inputs[input]);
      }
    }
  }
  return summary;
}

std::vector<const GradientPaths::Summary*> GradientPaths::summaries_for(const Node& node) const {
  std::vector<const Summary*> found;
  for (const FunctionAttr& callee : sound_callees(node, library_)) {
    found.push_back(&summaries_.at(callee.name));
  }
  return found;
}

Paths GradientPaths::known_paths(const Node& node) const {
  std::vector<const Summary*> callees = summaries_for(node);
  if (callees.empty() || has_custom_gradient(node, library_)) return {};
  const Functional kind = functional_kind(node, library_);
  if (kind == Functional::kLoop) callees.pop_back();
  const int32_t first_argument = kind == Functional::kBranches ? 1 : 0;
  Paths paths(callees[0]->paths.size());
  for (const Summary* callee : callees) {
    if (callee->paths.size() != paths.size()) return {};
    for (size_t output = 0; output < paths.size(); ++output) {
      for (const int32_t argument : callee->paths[output]) {
        if (first_argument + argument >= std::ssize(node.inputs)) return {};
        paths[output].push_back(first_argument + argument);
      }
    }
  }
  if (kind != Functional::kLoop) return paths;
  return paths.size() == node.inputs.size() ? repeated(paths) : Paths();
}

bool GradientPaths::is_known_to_write(const Node& node) const {
  if (functional_kind(node, library_) != Functional::kNone) {
    return std::ranges::any_of(summaries_for(node), &Summary::writes_resources);
  }
  if (node.def == nullptr) return true;
  return node.def->effect == Effect::kWrite &&
         std::ranges::count(node.def->signature().inputs, DType::kResource, &ArgSchema::dtype) > 0;
}

}  // namespace tenon::core
