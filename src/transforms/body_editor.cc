#include "transforms/body_editor.h"

#include <algorithm>
#include <utility>

#include "ops/flow/control.h"

namespace tenon::core {

BodyEditor::BodyEditor(Body body)
    : builder_(std::move(body.nodes)),
      results_(std::move(body.results)),
      effects_(std::move(body.effects)) {}

std::vector<int> BodyEditor::count_readers() const {
  std::vector<int> counts(size(), 0);
  for (const Output result : results_) ++counts[result.node];
  for (const NodeId effect : effects_) ++counts[effect];
  for (NodeId id = size() - 1; id >= 0; --id) {
    // A NextIteration's reader is an earlier Merge, which this backward loop has not reached yet.
    if (counts[id] == 0 && flow_of(node(id)) != Flow::kNextIteration) continue;
    for (const Output input : node(id).inputs) ++counts[input.node];
    for (const NodeId control : node(id).controls) ++counts[control];
  }
  return counts;
}

void BodyEditor::replace(NodeId id, Node node) {
  std::ranges::sort(node.controls);
  node.controls.erase(std::unique(node.controls.begin(), node.controls.end()), node.controls.end());
  Node& old = builder_.edit(id);
  node.name = std::move(old.name);
  old = std::move(node);
}

Body BodyEditor::finish() && {
  return std::move(builder_).finish(std::move(results_), std::move(effects_));
}

}  // namespace tenon::core
