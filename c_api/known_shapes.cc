#include "c_api/known_shapes.h"

#include <algorithm>

#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/registry.h"
#include "transforms/infer_shapes.h"
#include "transforms/partial_sizes.h"

namespace tenon::c_api {
namespace {

void look_into_call(core::GraphBuilder& builder, core::NodeId id, const core::Function& function) {
  const core::Node& node = builder.graph()[id];
  // A graph of the call alone, so that the cost does not grow with the client's.
  core::Graph alone;
  core::Node call{.name = "call", .op = node.op, .attrs = node.attrs};
  alone.functions = functions_used({&call, 1}, builder.graph().functions);
  std::vector<core::ShapedFeed> feeds;
  for (const core::Output input : node.inputs) {
    const core::Fact& fact = builder.fact(input);
    core::Node argument = core::make_node("Placeholder", {}, {{"dtype", fact.dtype}});
    argument.name = std::to_string(feeds.size());
    call.inputs.push_back({alone.add(std::move(argument)), 0});
    feeds.push_back({call.inputs.back(), fact.shape});
  }
  const core::NodeId added = alone.add(std::move(call));
  std::vector<core::Output> results;
  for (int i = 0; i < std::ssize(function.signature().outputs); ++i) results.push_back({added, i});
  const std::vector<core::Fact> facts = infer_shapes(alone, feeds, results);
  for (int i = 0; i < std::ssize(facts); ++i) builder.refine({id, i}, facts[i].shape);
}

}  // namespace

void ShapeRefiner::catch_up(core::GraphBuilder& builder) {
  const core::Graph& graph = builder.graph();
  for (; refined_ < graph.size(); ++refined_) {
    const core::Node& node = graph[refined_];
    if (node.fault) continue;
    try {
      if (node.def != nullptr) {
        follow_partial_sizes(builder, refined_);
      } else if (const auto callee = graph.functions.find(node.op);
                 callee != graph.functions.end()) {
        look_into_call(builder, refined_, *callee->second);
      }
    } catch (const Error&) {
      continue;  // A run that needs the node reports what is wrong with it.
    }
  }
}

void ShapeRefiner::follow_partial_sizes(core::GraphBuilder& builder, core::NodeId id) {
  core::Node node = builder.graph()[id];
  std::vector<Tensor> partial_inputs;
  for (const core::Output input : node.inputs) {
    const auto found = partial_sizes_.find(input.node);
    const bool is_partial =
        found != partial_sizes_.end() && input.index < std::ssize(found->second);
    partial_inputs.push_back(is_partial ? found->second[input.index] : Tensor());
  }
  const bool may_start = node.op == "Shape" || node.op == "Pack" || node.op == "ConcatV2";
  if (!may_start && std::ranges::none_of(partial_inputs, &Tensor::is_valid)) return;

  builder.fact({id, 0});
  std::vector<const core::Fact*> inputs;
  std::vector<DType> dtypes;
  for (const core::Output input : node.inputs) {
    dtypes.push_back(inputs.emplace_back(&builder.fact(input))->dtype);
  }
  resolve_types(node, dtypes);
  std::vector<core::Fact> outputs = infer_node(node, inputs);
  std::vector<Tensor> sizes = follow_sizes(node, inputs, partial_inputs, outputs);
  for (int i = 0; i < std::ssize(outputs); ++i) builder.refine({id, i}, outputs[i].shape);
  if (!sizes.empty()) partial_sizes_[id] = std::move(sizes);
}

}  // namespace tenon::c_api
