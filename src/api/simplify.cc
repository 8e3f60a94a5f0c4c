#include "transforms/simplify.h"

#include "api/handles.h"
#include "base/fail.h"
#include "tenon/simplify.h"
#include "transforms/extract.h"
#include "transforms/needed_part.h"

namespace tenon {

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
  std::vector<core::Output> roots = boundary.outputs;
  for (const core::NodeId target : boundary.targets) roots.push_back({target, 0});
  const std::vector<core::NodeId> initializers =
      core::needed_initializers(source, roots, boundary.inputs);
  boundary.targets.insert(boundary.targets.end(), initializers.begin(), initializers.end());

  core::Extract result = core::extract(source, boundary, &core::simplify);
  const std::vector<core::NodeId>& targets = result.boundary.targets;
  result.graph.initializers.assign(targets.end() - std::ssize(initializers), targets.end());
  if (source.first_built == 0) result.graph.first_built = 0;
  return Handles::wrap(std::make_shared<core::Graph>(std::move(result.graph)));
}

}  // namespace tenon
