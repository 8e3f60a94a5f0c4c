#include "transforms/unwritten_variables.h"

#include <algorithm>
#include <string>
#include <unordered_set>

#include "graph/op.h"
#include "ops/flow/control.h"
#include "ops/state/variable.h"

namespace tenon::core {
namespace {

/// Whether the node could reach any variable at all, by a way that the body does not show.
bool hides_variables(const Node& node) {
  if (node.op == "_Arg") return node.attr<DType>("T") == DType::kResource;
  // A dataset's functions run where it is read, on whatever they captured.
  if (node.op == "DatasetToSingleElement" || node.op == "InitializeTableFromDataset" ||
      node.op.starts_with("IteratorGetNext")) {
    return true;
  }
  return node.def != nullptr && node.def->signature().find_attr("f") != nullptr;
}

bool hands_on_first_input(const Node& node) {
  return node.op == "Identity" || flow_of(node) == Flow::kSwitch || is_constant_enter(node);
}

bool looks_up_rows(const Node& node) {
  return node.op == "ResourceGather" && !node.fault && node.attr<int64_t>("batch_dims") == 0 &&
         node.attr<DType>("dtype") == DType::kFloat32;
}

bool is_sound_variable(const Node& node) {
  const auto is_text = [&](std::string_view name) {
    const AttrValue* value = node.find_attr(name);
    return value != nullptr && value->holds<std::string>();
  };
  return is_variable(node) && !node.fault && is_text("container") && is_text("shared_name");
}

}  // namespace

std::vector<NodeId> find_unwritten_reads(const Body& body, bool with_lookups) {
  const std::vector<Node>& nodes = body.nodes;
  std::vector<NodeId> reads(nodes.size(), kNoNode);
  if (std::any_of(nodes.begin(), nodes.end(), hides_variables)) return reads;

  // Handles are followed through Identity, Switch and constant Enter nodes. One that reaches any
  // other node but a read counts as written.
  std::vector<NodeId> named(nodes.size(), kNoNode);
  std::unordered_set<std::string> written;
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    const Node& node = nodes[id];
    if (is_sound_variable(node)) named[id] = id;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const NodeId variable = named[node.inputs[i].node];
      if (variable == kNoNode) continue;
      if (i == 0 && hands_on_first_input(node)) {
        named[id] = variable;
      } else if (node.op == "ReadVariableOp" || node.op == "_ReadRef" ||
                 (with_lookups && looks_up_rows(node))) {
        reads[id] = variable;
      } else if (node.def == nullptr || node.def->effect != Effect::kRead) {
        written.insert(variable_key(nodes[variable]));
      }
    }
  }
  for (NodeId& variable : reads) {
    if (variable != kNoNode && written.contains(variable_key(nodes[variable]))) variable = kNoNode;
  }
  return reads;
}

}  // namespace tenon::core
