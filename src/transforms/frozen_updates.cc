#include "transforms/frozen_updates.h"

#include <utility>
#include <vector>

#include "ops/flow/control.h"
#include "ops/registry.h"

namespace tenon::core {
namespace {

bool passes_first_input_on(const Node& node) {
  return !node.inputs.empty() && (node.op == "Identity" || node.op == "RefIdentity" ||
                                  flow_of(node) == Flow::kSwitch || is_constant_enter(node));
}

/// What takes the place of an op whose variable is a constant. Empty for any other op.
std::string_view frozen_form(const Node& node) {
  if (node.op == "AssignSub") return "Sub";
  if (node.op == "AssignAdd") return "AddV2";
  if (node.op == "ReadVariableOp") return "Identity";
  const bool is_update = node.op == "AssignVariableOp" || node.op == "AssignSubVariableOp" ||
                         node.op == "AssignAddVariableOp";
  return is_update ? "NoOp" : "";
}

}  // namespace

void drop_frozen_updates(Body& body) {
  std::vector<bool> is_frozen(body.nodes.size());
  for (size_t id = 0; id < body.nodes.size(); ++id) {
    Node& node = body.nodes[id];
    const bool takes_frozen = !node.inputs.empty() && is_frozen[node.inputs[0].node];
    is_frozen[id] = node.op == "Const" || (takes_frozen && passes_first_input_on(node));
    const std::string_view op = takes_frozen ? frozen_form(node) : "";
    if (op.empty()) continue;
    Node plain = make_node(op, std::move(node.inputs));
    plain.name = std::move(node.name);
    plain.controls = std::move(node.controls);
    if (op == "NoOp") {
      for (const Output input : std::exchange(plain.inputs, {}))
        plain.controls.push_back(input.node);
    }
    node = std::move(plain);
  }
}

}  // namespace tenon::core
