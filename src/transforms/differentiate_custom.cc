#include "transforms/differentiate_custom.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/custom_gradient.h"
#include "ops/emit/extent.h"
#include "ops/registry.h"
#include "tenon/array.h"
#include "transforms/function_gradient.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

/// The function that the node calls, if the library gives it a gradient. Otherwise null.
const Function* callee_with_gradient(const Node& node, const FunctionLibrary& library) {
  if (functional_kind(node, library) != Functional::kCall) return nullptr;
  const AttrValue* named = node.def != nullptr ? node.attrs.find("f") : nullptr;
  const bool is_named = named != nullptr && named->holds<FunctionAttr>();
  const auto callee = library.find(is_named ? named->get<FunctionAttr>().name : node.op);
  if (callee == library.end() || callee->second->traits().gradient.empty()) return nullptr;
  return callee->second.get();
}

CustomGradient find_custom_gradient(const Node& node, const FunctionLibrary& library) {
  if (std::optional<CustomGradient> own = custom_gradient_of(node)) return std::move(*own);
  if (const std::string* name = gradient_override(node)) {
    fail(Code::kUnimplemented,
         "it has the custom gradient '{}', but the model does not hold that function and all that "
         "it captures; save it with tf.saved_model.save and experimental_custom_gradients=True, "
         "or stop the gradient after this node",
         *name);
  }
  return library_gradient(*callee_with_gradient(node, library));
}

std::vector<bool> find_read_arguments(const Body& body) {
  std::vector<bool> is_read(body.nodes.size());
  for (const Output result : body.results) is_read[result.node] = true;
  for (const Node& node : body.nodes) {
    for (const Output input : node.inputs) is_read[input.node] = true;
  }
  std::vector<bool> by_position;
  for (const NodeId id : argument_nodes(body)) by_position.push_back(is_read[id]);
  return by_position;
}

std::vector<Value> gather_arguments(GraphBuilder& builder, NodeId id,
                                    const CustomGradient& gradient, const Function& function,
                                    const std::vector<Value>& cotangents) {
  const std::vector<Output> inputs = builder.graph()[id].inputs;
  const std::vector<bool> is_read = find_read_arguments(function.body());
  std::vector<Value> arguments;
  for (const auto [is_input, index] : gradient.arguments) {
    require(index < (is_input ? std::ssize(inputs) : std::ssize(cotangents)),
            "its gradient '{}' needs {} {}, which it does not have", function.name(),
            is_input ? "input" : "output", index);
    Value value = builder.value(is_input ? inputs[index] : Output{id, static_cast<int32_t>(index)});
    if (value.dtype() == DType::kResource) {
      // A handle has no zeros, and costs nothing to keep.
    } else if (!is_read[arguments.size()]) {
      value = absent_value(builder, value);  // So that a loop does not collect it at each step.
    } else if (!is_input) {
      value = cotangents[index].is_valid() ? cotangents[index] : zeros_like(value);
    }
    arguments.push_back(std::move(value));
  }
  return arguments;
}

/// Freezing puts a variable's value in the place of its handle. This gives a copy of the gradient
/// function that takes such values, or the function itself if there are none.
const Function& adapt_to_frozen(Graph& graph, const Function& function,
                                const std::vector<Value>& arguments) {
  const std::vector<NodeId> ids = argument_nodes(function.body());
  Body body = function.body();
  std::vector<bool> is_frozen(body.nodes.size());
  std::string name = function.name();
  for (size_t i = 0; i < ids.size(); ++i) {
    const DType dtype = arguments[i].dtype();
    if (function.signature().inputs[i].dtype != DType::kResource || dtype == DType::kResource) {
      continue;
    }
    is_frozen[ids[i]] = true;
    body.nodes[ids[i]].attrs = {{"T", dtype}, {"index", static_cast<int64_t>(i)}};
    name += fmt::format("_frozen{}", i);
  }
  if (name == function.name()) return find_function(graph.functions, name);
  for (Node& node : body.nodes) {
    if (std::ranges::none_of(node.inputs, [&](Output input) { return is_frozen[input.node]; })) {
      continue;
    }
    if (node.op != "ReadVariableOp") {
      fail(Code::kUnimplemented, "its gradient '{}' hands a frozen variable to {}", function.name(),
           describe(node));
    }
    node.attrs = {{"T", node.attr_value("dtype")}};
    node.def = builtin_ops().find(node.op = "Identity");
  }
  add_function(graph, make_function(name, std::move(body), graph.functions), {});
  return find_function(graph.functions, name);
}

/// A call whose type attributes, if the function has any, follow from the arguments.
Node call_of_gradient(GraphBuilder& builder, const Function& function,
                      const std::vector<Value>& arguments) {
  Node call =
      make_node(function.traits().is_stateful ? "StatefulPartitionedCall" : "PartitionedCall");
  FunctionAttr callee{function.name()};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ArgSchema& parameter = function.signature().inputs[i];
    const DType dtype = arguments[i].dtype();
    if (!parameter.type_attr.empty()) callee.attrs.set(parameter.type_attr, dtype);
    require(!parameter.type_attr.empty() || parameter.dtype == dtype,
            "argument {} of its gradient '{}' must be {}, but is {}", i, function.name(),
            parameter.dtype, dtype);
    call.inputs.push_back(builder.output(arguments[i]));
  }
  std::vector<DType> results;
  for (const ArgSchema& result : function.signature().outputs) {
    const AttrValue* bound = callee.attrs.find(result.type_attr);
    results.push_back(bound != nullptr ? bound->get<DType>() : result.dtype);
  }
  call.attrs = {{"f", std::move(callee)}, {"Tout", std::move(results)}};
  return call;
}

}  // namespace

bool has_custom_gradient(const Node& node, const FunctionLibrary& library) {
  return gradient_override(node) != nullptr || callee_with_gradient(node, library) != nullptr;
}

std::vector<Value> pull_back_custom(Differentiation& request, GraphBuilder& builder, NodeId id,
                                    const std::vector<Value>& cotangents) {
  const Node node = builder.graph()[id];
  // The straight-through estimator of `gradient_override_map` needs no function.
  if (const std::string* name = gradient_override(node);
      name != nullptr && *name == "Identity" && node.inputs.size() == 1 && cotangents.size() == 1 &&
      cotangents[0].dtype() == builder.fact(node.inputs[0]).dtype) {
    return cotangents;
  }
  const CustomGradient gradient = find_custom_gradient(node, request.graph.functions);
  const Function& function = find_function(request.graph.functions, gradient.function);
  const Schema& signature = function.signature();
  require(signature.inputs.size() == gradient.arguments.size() &&
              signature.outputs.size() == gradient.inputs.size(),
          "its gradient '{}' must have {} arguments and {} results, but has {} and {}",
          function.name(), gradient.arguments.size(), gradient.inputs.size(),
          signature.inputs.size(), signature.outputs.size());

  const std::vector<Value> arguments =
      gather_arguments(builder, id, gradient, function, cotangents);
  Node call =
      call_of_gradient(builder, adapt_to_frozen(request.graph, function, arguments), arguments);
  call.name = builder.unused_name(node.name + "_grad");
  const std::vector<Value> results = builder.add(std::move(call));

  std::vector<Value> gradients(node.inputs.size());
  for (size_t i = 0; i < gradient.inputs.size(); ++i) {
    const int64_t position = gradient.inputs[i];
    require(position >= 0 && position < std::ssize(gradients),
            "its gradient '{}' is for input {}, which it does not have", function.name(), position);
    const Value input = builder.value(node.inputs[position]);
    if (!may_carry_gradient(input.dtype())) continue;
    require(results[i].dtype() == input.dtype() || input.dtype() == DType::kResource,
            "its gradient '{}' gives {} for input {}, which is {}", function.name(),
            results[i].dtype(), position, input.dtype());
    gradients[position] = with_shape(results[i], cotangent_shape(input));
  }
  return gradients;
}

}  // namespace tenon::core
