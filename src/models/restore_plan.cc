#include "models/restore_plan.h"

#include <algorithm>
#include <set>

#include "ops/state/variable.h"

namespace tenon::core {
namespace {

/// The nodes of a graph or of a function's body.
class Nodes {
 public:
  Nodes(const Graph& graph) : graph_(&graph) {}
  Nodes(const Body& body) : body_(&body) {}

  size_t size() const { return graph_ != nullptr ? graph_->size() : body_->nodes.size(); }
  const Node& operator[](NodeId id) const {
    return graph_ != nullptr ? (*graph_)[id] : body_->nodes[id];
  }

  /// Where `output` comes from, past Identity nodes.
  Output origin(Output output) const {
    for (size_t hops = 0; hops < size(); ++hops) {  // The bound ends a cycle.
      const Node& node = (*this)[output.node];
      if (node.op != "Identity" || node.inputs.empty()) break;
      output = node.inputs.front();
    }
    return output;
  }

 private:
  const Graph* graph_ = nullptr;
  const Body* body_ = nullptr;
};

template <class T>
const T* attr_if(const Node& node, std::string_view name) {
  const AttrValue* value = node.find_attr(name);
  return value != nullptr && value->holds<T>() ? &value->get<T>() : nullptr;
}

bool reads_checkpoint(const Node& node) {
  return node.op == "RestoreV2" || node.op == "RestoreSlice" || node.op == "Restore";
}

const std::string* constant_string(Nodes nodes, Output strings, int32_t index) {
  const Node& node = nodes[nodes.origin(strings).node];
  const Tensor* value = node.op == "Const" ? attr_if<Tensor>(node, "value") : nullptr;
  const bool has_it = value != nullptr && value->dtype() == DType::kString && index < value->size();
  return has_it ? value->data<std::string>() + index : nullptr;
}

/// Each checkpoint op takes a path, keys and, but for the oldest, slices.
std::optional<StoredTensor> source_of(Nodes nodes, Output output) {
  const Node& node = nodes[output.node];
  if (!reads_checkpoint(node) || node.inputs.size() < 2) return std::nullopt;
  const std::string* key = constant_string(nodes, node.inputs[1], output.index);
  if (key == nullptr) return std::nullopt;
  if (node.inputs.size() == 2) return StoredTensor{*key};
  const std::string* slice = constant_string(nodes, node.inputs[2], output.index);
  return slice != nullptr ? std::optional(StoredTensor{*key, *slice}) : std::nullopt;
}

/// Its `variable` is whatever node the assignment writes to.
std::optional<Binding> binding_of(Nodes nodes, const Node& node) {
  if (!is_assignment(node)) return std::nullopt;
  std::optional<StoredTensor> source = source_of(nodes, nodes.origin(node.inputs[1]));
  if (!source) return std::nullopt;
  const bool* validates = node.op == "Assign" ? attr_if<bool>(node, "validate_shape") : nullptr;
  return Binding{nodes.origin(node.inputs[0]).node, *std::move(source),
                 validates == nullptr || *validates};
}

/// Sorts what `roots` wait for into bindings and steps, looking past nodes that only group others.
/// Ops that Tenon lacks are left out: they restore what it cannot use, such as an iterator.
RestorePlan gather(Nodes nodes, std::vector<NodeId> roots, const FunctionLibrary& functions) {
  RestorePlan plan;
  std::vector<bool> seen(nodes.size());
  for (size_t next = 0; next < roots.size(); ++next) {
    const NodeId id = roots[next];
    if (seen[id]) continue;
    seen[id] = true;
    const Node& node = nodes[id];
    if (node.op == "NoOp" || node.op == "Identity") {
      for (const Output& input : node.inputs) roots.push_back(input.node);
      roots.insert(roots.end(), node.controls.begin(), node.controls.end());
    } else if (std::optional<Binding> binding = binding_of(nodes, node)) {
      plan.bindings.push_back(*std::move(binding));
    } else if (!node.inputs.empty() && !reads_checkpoint(node) &&
               (node.def != nullptr || functions.contains(node.op))) {
      plan.steps.push_back(id);
    }
  }
  return plan;
}

const Function* callee_of(const Graph& graph, const Node& node) {
  const auto* named =
      node.op.ends_with("PartitionedCall") ? attr_if<FunctionAttr>(node, "f") : nullptr;
  const auto found = graph.functions.find(named != nullptr ? named->name : node.op);
  return found != graph.functions.end() ? found->second.get() : nullptr;
}

/// What `call` passes for a node of its callee's body. Null if that is no argument.
const Output* argument_for(const Node& call, const Node& node) {
  const int64_t* index = node.op == "_Arg" ? attr_if<int64_t>(node, "index") : nullptr;
  const bool is_passed = index != nullptr && static_cast<size_t>(*index) < call.inputs.size();
  return is_passed ? &call.inputs[*index] : nullptr;
}

/// Its `table` is whatever node the import writes to.
std::optional<TableBinding> table_binding_of(Nodes nodes, const Node& node) {
  if (node.op != "LookupTableImportV2" || node.inputs.size() != 3) return std::nullopt;
  std::optional<StoredTensor> keys = source_of(nodes, nodes.origin(node.inputs[1]));
  std::optional<StoredTensor> values = source_of(nodes, nodes.origin(node.inputs[2]));
  if (!keys || !values) return std::nullopt;
  return TableBinding{nodes.origin(node.inputs[0]).node, *std::move(keys), *std::move(values)};
}

/// Adds the bindings in the body of a called function, and says whether they are all that it does.
bool add_callee_bindings(const Graph& graph, const Node& call, std::vector<Binding>& bindings) {
  const Function* callee = callee_of(graph, call);
  if (callee == nullptr) return false;
  const Body& body = callee->body();
  std::vector<NodeId> roots = body.effects;
  for (const Output& result : body.results) roots.push_back(result.node);
  RestorePlan inner = gather(body, std::move(roots), graph.functions);

  const auto argument_of = [&](const Binding& binding) {
    return argument_for(call, body.nodes[binding.variable]);
  };
  const bool is_all = inner.steps.empty() && std::ranges::all_of(inner.bindings, argument_of);
  for (Binding& binding : inner.bindings) {
    const Output* argument = argument_of(binding);
    if (argument == nullptr) continue;
    binding.variable = Nodes(graph).origin(*argument).node;
    binding.is_left_to_step = !is_all;
    bindings.push_back(std::move(binding));
  }
  return is_all;
}

/// Freezing turns variables into constants, and may leave their assignments behind.
void keep_variables(const Graph& graph, std::vector<Binding>& bindings) {
  std::erase_if(bindings,
                [&](const Binding& binding) { return !is_variable(graph[binding.variable]); });
}

}  // namespace

RestorePlan plan_restore(const Graph& graph, std::string_view restore_op) {
  const NodeId root = graph.find(parse_tensor_name(restore_op).node);
  if (root == kNoNode) return {};
  RestorePlan plan = gather(graph, {root}, graph.functions);
  plan.is_function = callee_of(graph, graph[root]) != nullptr;
  for (const NodeId step : std::exchange(plan.steps, {})) {
    if (!add_callee_bindings(graph, graph[step], plan.bindings)) plan.steps.push_back(step);
  }
  keep_variables(graph, plan.bindings);
  return plan;
}

std::vector<Binding> find_bindings(const Graph& graph) {
  std::vector<Binding> bindings;
  for (const Node& node : graph) {
    if (auto binding = binding_of(graph, node)) bindings.push_back(*std::move(binding));
  }
  keep_variables(graph, bindings);
  return bindings;
}

std::vector<TableBinding> find_table_bindings(const Graph& graph, const RestorePlan& plan) {
  std::vector<TableBinding> bindings;
  for (const NodeId step : plan.steps) {
    if (auto binding = table_binding_of(graph, graph[step]))
      bindings.push_back(*std::move(binding));
    const Function* callee = callee_of(graph, graph[step]);
    if (callee == nullptr) continue;
    const Body& body = callee->body();
    for (const Node& node : body.nodes) {
      std::optional<TableBinding> binding = table_binding_of(body, node);
      const Output* table =
          binding ? argument_for(graph[step], body.nodes[binding->table]) : nullptr;
      if (table == nullptr) continue;
      binding->table = Nodes(graph).origin(*table).node;
      bindings.push_back(*std::move(binding));
    }
  }
  std::erase_if(bindings, [&](const TableBinding& binding) {
    const Node& table = graph[binding.table];
    return table.def == nullptr || !table.op.starts_with("Mutable");
  });
  return bindings;
}

std::optional<StoredTensor> stored_tensor(const Graph& graph, Output output) {
  return source_of(graph, output);
}

bool is_assignment(const Node& node) {
  return (node.op == "Assign" || node.op == "AssignVariableOp") && node.inputs.size() == 2;
}

void join_twin_variables(Graph& graph, const RestorePlan& plan) {
  std::set<NodeId> restored;
  for (const Binding& binding : plan.bindings) restored.insert(binding.variable);
  for (const Node& node : graph) {
    if (!is_assignment(node) || !restored.contains(node.inputs[0].node)) continue;
    const Node& read = graph[Nodes(graph).origin(node.inputs[1]).node];
    if (read.op != "ReadVariableOp" || read.inputs.empty()) continue;
    const NodeId original = read.inputs.front().node;
    if (graph[original].op != "VarHandleOp" || restored.contains(original)) continue;
    if (const auto* name = attr_if<std::string>(graph[original], "shared_name")) {
      graph.edit(node.inputs[0].node).attrs.set("shared_name", *name);
      restored.insert(original);
    }
  }
}

}  // namespace tenon::core
