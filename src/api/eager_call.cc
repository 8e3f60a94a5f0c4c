#include "api/eager_call.h"

#include <utility>

#include "api/handles.h"
#include "base/fail.h"
#include "models/signature.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "tenon/function.h"
#include "transforms/prune.h"
#include "transforms/splice.h"
#include "transforms/trace.h"

namespace tenon::core {
namespace {

/// The handle of the session's variable or table that `node` names. Invalid for any other node.
Tensor handle_named_by(const Node& node, Session& session) {
  if (node.fault || node.def == nullptr || node.def->effect != Effect::kHandle) return {};
  Tensor handle;
  if (is_variable(node)) {
    session.enter([&](Environment& environment) {
      handle = object_tensor(DType::kResource, variable_for(node, environment.resources()));
    });
  } else if ((node.inputs.empty() && node.op.ends_with("V2")) ||  // The older ops give no handles.
             node.op == "MutableDenseHashTableV2" || node.op == "SimpleMLCreateModelResource") {
    handle = session.run({.fetches = {&node.name, 1}}).front();
  }
  return handle;
}

/// Makes the body take the session's resources as further arguments, and gives their handles.
std::vector<Tensor> pass_resources_in(Body& body, int64_t argument_count, Session& session) {
  std::vector<Tensor> handles;
  for (NodeId id = 0, count = std::ssize(body.nodes); id < count; ++id) {
    Tensor handle = handle_named_by(body.nodes[id], session);
    if (!handle.is_valid()) continue;
    const Output argument =
        append(body, make_argument(argument_count + std::ssize(handles), DType::kResource));
    handles.push_back(std::move(handle));
    Node& node = body.nodes[id];
    // A ref variable's node gives the value itself.
    Node stand_in =
        is_variable(node) && node.op != "VarHandleOp"
            ? make_node("ReadVariableOp", {argument}, {{"dtype", node.attr_value("dtype")}})
            : make_node("Identity", {argument}, {{"T", DType::kResource}});
    stand_in.name = node.name;
    node = std::move(stand_in);
  }
  body = prune(std::move(body));
  return handles;
}

}  // namespace

std::optional<tenon::Graph> eager_context_of(const ValueMap& inputs) {
  for (const auto& [name, value] : inputs) {
    GraphBuilder* builder = &GraphBuilder::owner(value);
    if (const auto* trace = dynamic_cast<const Trace*>(builder)) builder = trace->home();
    if (builder != nullptr && builder->is_eager())
      return Handles::wrap(builder->shared_from_this());
  }
  return std::nullopt;
}

ValueMap call_eagerly(const LoadedModel& model, const Signature& signature, const ValueMap& inputs,
                      tenon::Graph eager) {
  const Graph& graph = *model.graph;
  std::vector<CutFeed> feeds;
  std::vector<Spec> specs;
  std::vector<Operand> arguments;
  for (const auto& [name, value] : inputs) {
    feeds.push_back({graph.output_named(find_input(signature, name).tensor), value.dtype()});
    specs.push_back({value.dtype(), value.shape()});
    arguments.emplace_back(value);
  }
  std::vector<Output> fetches;
  for (const SignatureEntry& output : signature.outputs) {
    fetches.push_back(graph.output_named(output.tensor));
  }
  Body body = cut(graph, feeds, fetches, {});
  for (const Node& node : body.nodes) {
    require(!is_placeholder(node), "the input '{}' is missing", node.name);
  }
  const std::vector<Tensor> handles = pass_resources_in(body, std::ssize(feeds), *model.session);

  const auto record = [&](std::vector<Value> given) {
    for (const Tensor& handle : handles) given.push_back(Handles::unwrap(eager).constant(handle));
    GraphBuilder& trace = *GraphBuilder::open_trace();
    for (const auto& [name, callee] : functions_used(body.nodes, graph.functions)) {
      add_function(trace.graph(), callee, graph.functions);
    }
    std::vector<Output> places;
    places.reserve(given.size());
    for (const Value& value : given) places.push_back(trace.output(value));
    const Spliced spliced = append_body(trace, std::move(body), places);
    std::vector<Value> results;
    results.reserve(spliced.results.size());
    for (const Output result : spliced.results) results.push_back(trace.value(result));
    return results;
  };
  const std::vector<Value> results = eager.call(tenon::trace("model", specs, record), arguments);
  ValueMap outputs;
  for (size_t i = 0; i < fetches.size(); ++i) outputs.emplace(signature.outputs[i].key, results[i]);
  return outputs;
}

}  // namespace tenon::core
