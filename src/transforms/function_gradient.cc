#include "transforms/function_gradient.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/fail.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "transforms/extension.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

/// "__forward_layer_7" from "__inference_layer_3". The number is unique in the process, since
/// functions are copied between graphs.
std::string derived_name(const Graph& graph, std::string_view prefix, std::string_view source) {
  static std::atomic<uint64_t> count = 0;
  for (const std::string_view known : {"__inference_", "__forward_"}) {
    if (source.starts_with(known)) source.remove_prefix(known.size());
  }
  const size_t stem = source.find_last_not_of("0123456789");
  if (stem != std::string_view::npos && source[stem] == '_') source = source.substr(0, stem);
  for (;;) {
    std::string name = fmt::format("{}{}_{}", prefix, source, ++count);
    if (!graph.functions.contains(name)) return name;
  }
}

/// Gives the node its functions. One without an op first gets the variant of the site's op that
/// suits them.
void assign_functions(Node& node, const Site& site, const std::vector<FunctionAttr>& callees) {
  if (node.def == nullptr) {
    const FunctionLibrary& library = site.request.graph.functions;
    const bool has_state = std::ranges::any_of(callees, [&](const FunctionAttr& callee) {
      return find_function(library, callee.name).traits().is_stateful;
    });
    const Functional kind = functional_kind(site.node, library);
    if (kind == Functional::kCall) {
      node.op = has_state ? "StatefulPartitionedCall" : "PartitionedCall";
    } else {
      const char* branching = site.node.op.ends_with("Case") ? "Case" : "If";
      node.op = fmt::format("{}{}", has_state ? "" : "Stateless",
                            kind == Functional::kLoop ? "While" : branching);
    }
    node.def = builtin_ops().find(node.op);
  }
  set_callees(node, callees);
}

}  // namespace

bool Site::output_varies(int32_t index) const {
  return may_carry_gradient(output(index).dtype()) &&
         std::ranges::any_of(inputs_behind(node, paths, index),
                             [&](int32_t input) { return varies[input]; });
}

Route find_route(const Site& site) {
  Route route;
  for (int32_t output = 0; output < std::ssize(site.cotangents); ++output) {
    if (!site.cotangents[output].is_valid() || !site.output_varies(output)) continue;
    route.outputs.push_back(output);
    for (const int32_t input : inputs_behind(site.node, site.paths, output)) {
      route.inputs.insert(input);
    }
  }
  return route;
}

Value empty_list(GraphBuilder& builder, DType dtype) {
  return emit_all(builder, "EmptyTensorList", {-1, -1}, {{"element_dtype", dtype}})[0];
}

Value absent_value(GraphBuilder& builder, const Value& like) {
  if (like.dtype() == DType::kResource) {
    fail(Code::kUnimplemented, "its gradient needs '{}', a resource that it is not handed",
         like.name());
  }
  return like.dtype() == DType::kVariant ? empty_list(builder, DType::kFloat32)
                                         : builder.constant(Tensor(like.dtype(), {0}));
}

Twins add_twins(Graph& graph, const FunctionAttr& callee, const Draft& forward,
                const Draft& backward) {
  Twins twins{{derived_name(graph, "__forward_", callee.name)},
              {derived_name(graph, "__inference___backward_", callee.name)}};
  const auto add = [&](const std::string& name, const Draft& draft, const Attr& link) {
    add_function(graph, make_function(name, draft.finish(), graph.functions, {.attrs = {link}}),
                 {});
  };
  add(twins.forward.name, forward, {"backward_function_name", twins.backward.name});
  add(twins.backward.name, backward, {"forward_function_name", twins.forward.name});
  return twins;
}

void extend_forward(const Site& site, const std::vector<FunctionAttr>& callees,
                    std::span<const Fact> outputs, const std::vector<Value>& inputs) {
  Node node = site.node;
  std::vector<DType> dtypes;
  if (node.def == nullptr) {
    for (const Output input : node.inputs) dtypes.push_back(site.builder.fact(input).dtype);
    node.attrs = {{"Tin", std::exchange(dtypes, {})}};
  }
  assign_functions(node, site, callees);
  for (const Value& input : inputs) node.inputs.push_back(site.builder.output(input));

  const auto old_count = static_cast<int32_t>(site.cotangents.size());
  for (int32_t i = 0; i < old_count; ++i) dtypes.push_back(site.output(i).dtype());
  for (const Fact& output : outputs) dtypes.push_back(output.dtype);
  node.attrs.set(node.op.ends_with("While") ? "T" : "Tout", std::move(dtypes));
  for (const char* name : {"output_shapes", "_output_shapes"}) {
    const AttrValue* stated = node.attrs.find(name);
    if (stated == nullptr || !stated->holds<std::vector<Shape>>()) continue;
    std::vector<Shape> shapes = stated->get<std::vector<Shape>>();
    shapes.resize(old_count, Shape::unknown());
    for (const Fact& output : outputs) shapes.push_back(output.shape);
    node.attrs.set(name, std::move(shapes));
  }
  record_form(node, site.node, old_count, site.request.graph.functions);
  site.builder.extend(site.id, std::move(node), outputs);
}

std::vector<Value> add_backward(const Site& site, const std::vector<FunctionAttr>& callees,
                                const std::vector<Value>& inputs, Attrs attrs) {
  Node node{.name = site.builder.unused_name(site.node.name + "_grad"), .op = {}};
  node.attrs = std::move(attrs);
  assign_functions(node, site, callees);
  for (const char* name : {"parallel_iterations", "_lower_using_switch_merge"}) {
    if (const AttrValue* value = site.node.attrs.find(name)) node.attrs.set(name, *value);
  }
  for (const Value& input : inputs) node.inputs.push_back(site.builder.output(input));
  return site.builder.add(std::move(node));
}

}  // namespace tenon::core
