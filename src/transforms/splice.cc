#include "transforms/splice.h"

#include <utility>

#include "graph/copy.h"
#include "ops/registry.h"
#include "transforms/extension.h"
#include "transforms/inline.h"

namespace tenon::core {
namespace {

/// The node of the graph that this one was cut from, if it has no inputs and so can be shared.
/// Otherwise `kNoNode`.
NodeId shared_source(const Graph& graph, const Node& node) {
  if (!node.inputs.empty() || !node.controls.empty()) return kNoNode;
  const NodeId original = graph.find(node.name);
  return original != kNoNode && graph[original].op == node.op ? original : kNoNode;
}

/// `places` has the graph's node for each that is shared, and `kNoNode` for each that is copied.
Spliced place(GraphBuilder& builder, Body body, std::span<const Output> arguments,
              std::vector<NodeId> places) {
  Graph& graph = builder.graph();
  // A loop's nodes refer to later ones, so all get their places first.
  const NodeId first = graph.size();
  NodeId next = first;
  for (NodeId& place : places) {
    if (place == kNoNode) place = next++;
  }

  const std::string frame_prefix = fmt::format("copy_{}/", first);
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] < first) continue;
    Node node = std::move(body.nodes[i]);
    if (node.fault) throw Error(*node.fault);
    const std::string name = builder.unused_name(node.name.empty() ? "node" : node.name);
    renumber(node, [&](NodeId id) { return places[id]; }, frame_prefix);
    if (node.op == "_Arg") {
      node = make_node("Identity", {arguments[node.attr<int64_t>("index")]},
                       {{"T", node.attr_value("T")}});
    } else if (node.op == "Identity" && node.attrs.find("T") == nullptr && !node.inputs.empty()) {
      node.attrs.set("T", graph.dtype_of(node.inputs[0]));
    }
    // These describe the names and shapes in the source graph.
    node.attrs.erase("_class");
    node.attrs.erase("_output_shapes");
    node.name = name;
    graph.add(std::move(node));
  }
  for (Output& result : body.results) result.node = places[result.node];
  for (NodeId& effect : body.effects) effect = places[effect];
  return {std::move(body.results), std::move(body.effects)};
}

}  // namespace

Spliced append_body(GraphBuilder& builder, Body body, std::span<const Output> arguments) {
  std::vector<NodeId> places(body.nodes.size(), kNoNode);
  return place(builder, std::move(body), arguments, std::move(places));
}

std::vector<Output> splice(GraphBuilder& builder, Body body, std::span<const Output> arguments,
                           const std::string& scope) {
  body = retract_extensions(std::move(body));
  body = inline_calls(std::move(body), builder.graph().functions, ControlFlow::kKeep);
  std::vector<NodeId> places;
  for (Node& node : body.nodes) {
    if (node.fault) throw Error(*node.fault);
    places.push_back(shared_source(builder.graph(), node));
    node.name = node.name.empty() ? scope : scope + "/" + node.name;
  }
  return place(builder, std::move(body), arguments, std::move(places)).results;
}

}  // namespace tenon::core
