#include "transforms/upcast_half.h"

#include <utility>

#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/registry.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

/// The node's attributes, with float32 for each half type that is to be upcast. False if none is.
bool upcast_attrs(const Node& node, Attrs& upcast) {
  bool changed = false;
  for (const Attr& attr : node.attrs) {
    if (!attr.value.holds<DType>() || !kHalves.contains(attr.value.get<DType>())) continue;
    const AttrSchema* declared = node.def->signature().find_attr(attr.name);
    if (declared == nullptr || !upcasts_half(*node.def, *declared) ||
        !declared->dtypes.contains(attr.value.get<DType>())) {
      continue;
    }
    if (!std::exchange(changed, true)) upcast = node.attrs;
    upcast.set(attr.name, DType::kFloat32);
  }
  return changed;
}

/// Appends the float32 twin of a node between casts, and returns what is to stand in its place.
Node add_upcast(Body& body, const Node& narrow, Attrs float_attrs) {
  const auto cast = [&](Output value, DType from, DType to) {
    if (from == to) return value;
    Node node = make_node("Cast", {value}, {{"SrcT", from}, {"DstT", to}});
    node.name = narrow.name;
    return append(body, std::move(node));
  };
  Node wide = narrow;
  wide.attrs = std::move(float_attrs);
  const std::vector<Port> narrow_inputs = input_ports(narrow);
  const std::vector<Port> wide_inputs = input_ports(wide);
  const std::vector<Port> narrow_outputs = output_ports(narrow);
  const std::vector<Port> wide_outputs = output_ports(wide);

  for (size_t i = 0; i < wide.inputs.size() && i < wide_inputs.size(); ++i) {
    wide.inputs[i] = cast(wide.inputs[i], narrow_inputs[i].dtype, wide_inputs[i].dtype);
  }
  const NodeId twin = append(body, std::move(wide)).node;
  Node results = make_node("IdentityN");
  results.name = narrow.name;
  for (int32_t i = 0; i < std::ssize(wide_outputs); ++i) {
    results.inputs.push_back(cast({twin, i}, wide_outputs[i].dtype, narrow_outputs[i].dtype));
  }
  return results;
}

}  // namespace

Body upcast_half(Body body) {
  const size_t count = body.nodes.size();
  for (size_t id = 0; id < count; ++id) {
    Attrs upcast;
    if (body.nodes[id].def == nullptr || !upcast_attrs(body.nodes[id], upcast)) continue;
    try {
      Node results = add_upcast(body, Node(body.nodes[id]), std::move(upcast));
      body.nodes[id] = std::move(results);
    } catch (const Error& error) {
      set_fault(body.nodes[id], error);
    }
  }
  return body.nodes.size() == count ? std::move(body) : prune(std::move(body));
}

}  // namespace tenon::core
