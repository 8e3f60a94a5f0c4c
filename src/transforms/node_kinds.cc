#include "transforms/node_kinds.h"

#include "base/fail.h"
#include "graph/custom_gradient.h"
#include "graph/graph.h"
#include "ops/registry.h"

namespace tenon::core {

Node make_constant(const Tensor& value) {
  return make_node("Const", {}, {{"dtype", value.dtype()}, {"value", value}});
}

bool is_input(const Node& node) {
  return is_placeholder(node) || node.op == "PlaceholderWithDefault";
}

bool is_plain_identity(const Node& node) {
  return node.op == "Identity" && node.inputs.size() == 1 && gradient_override(node) == nullptr;
}

Functional functional_kind(const Node& node, const FunctionLibrary& library) {
  if (node.def == nullptr) return library.contains(node.op) ? Functional::kCall : Functional::kNone;
  if (node.op.ends_with("PartitionedCall") || node.op == "BatchFunction") return Functional::kCall;
  std::string_view op = node.op;
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  if (op == "If" || op == "Case") return Functional::kBranches;
  return op == "While" ? Functional::kLoop : Functional::kNone;
}

std::vector<FunctionAttr> callees_of(const Node& node, const FunctionLibrary& library) {
  const auto named = [&](std::string_view name) { return node.attr<FunctionAttr>(name); };
  switch (functional_kind(node, library)) {
    case Functional::kNone: return {};
    case Functional::kCall:
      return {node.def == nullptr ? FunctionAttr{node.op, node.attrs} : named("f")};
    case Functional::kLoop: return {named("body"), named("cond")};
    case Functional::kBranches: break;
  }
  if (node.op.ends_with("Case")) return node.attr<std::vector<FunctionAttr>>("branches");
  return {named("then_branch"), named("else_branch")};
}

void set_callees(Node& node, const std::vector<FunctionAttr>& callees) {
  if (node.op.ends_with("Case")) return node.attrs.set("branches", callees);
  const Functional kind = functional_kind(node, {});
  require(callees.size() == (kind == Functional::kCall ? 1 : 2), "{} cannot have {} functions",
          describe(node), callees.size());
  if (kind == Functional::kCall) return node.attrs.set("f", callees[0]);
  node.attrs.set(kind == Functional::kLoop ? "body" : "then_branch", callees[0]);
  node.attrs.set(kind == Functional::kLoop ? "cond" : "else_branch", callees[1]);
}

}  // namespace tenon::core
