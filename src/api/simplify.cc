#include "transforms/simplify.h"

#include <algorithm>
#include <set>

#include "api/handles.h"
#include "base/fail.h"
#include "tenon/simplify.h"
#include "transforms/extract.h"

namespace tenon {
namespace {

/// The initializers of the variables that the boundary needs, and of those that they read in turn.
std::vector<core::NodeId> needed_initializers(const core::Graph& graph,
                                              const core::Boundary& boundary) {
  std::set<std::pair<core::NodeId, int32_t>> fed;
  for (const core::Output input : boundary.inputs) fed.emplace(input.node, input.index);
  std::vector<bool> is_needed(graph.size());
  const auto need = [&](core::NodeId root) {
    for (std::vector pending{root}; !pending.empty();) {
      const core::NodeId id = pending.back();
      pending.pop_back();
      if (is_needed[id]) continue;
      is_needed[id] = true;
      for (const core::Output input : graph[id].inputs) {
        if (!fed.contains({input.node, input.index})) pending.push_back(input.node);
      }
      pending.insert(pending.end(), graph[id].controls.begin(), graph[id].controls.end());
    }
  };
  for (const core::Output output : boundary.outputs) need(output.node);
  for (const core::NodeId target : boundary.targets) need(target);

  std::vector<core::NodeId> initializers;
  for (auto id = graph.initializers.rbegin(); id != graph.initializers.rend(); ++id) {
    if (!is_needed[graph[*id].inputs[0].node]) continue;
    need(*id);
    initializers.push_back(*id);
  }
  std::ranges::reverse(initializers);
  return initializers;
}

}  // namespace

Graph simplify(const Graph& graph, const std::vector<Value>& outputs,
               const SimplifyOptions& options) {
  const core::GraphBuilder& builder = Handles::unwrap(graph);
  const core::Graph& source = builder.graph();
  core::Boundary boundary;
  for (const Value& value : options.inputs) {
    const core::Output input = builder.output(value);
    require(input.index != core::kEffect, "{} has no output to feed", describe(source[input.node]));
    boundary.inputs.push_back(input);
  }
  for (const Value& value : outputs) {
    const core::Output output = builder.output(value);
    if (output.index == core::kEffect) {
      boundary.targets.push_back(output.node);
    } else {
      boundary.outputs.push_back(output);
    }
  }
  const std::vector<core::NodeId> initializers = needed_initializers(source, boundary);
  boundary.targets.insert(boundary.targets.end(), initializers.begin(), initializers.end());

  core::Extract result = core::extract(source, boundary, [&](core::Body body) {
    return core::simplify(std::move(body), source.functions);
  });
  const std::vector<core::NodeId>& targets = result.boundary.targets;
  result.graph.initializers.assign(targets.end() - std::ssize(initializers), targets.end());
  if (source.first_built == 0) result.graph.first_built = 0;
  return Handles::wrap(std::make_shared<core::Graph>(std::move(result.graph)));
}

}  // namespace tenon
