#include "inspect/census.h"

#include <limits>
#include <span>

#include "base/fail.h"
#include "codecs/mlir/module.h"
#include "graph/op.h"
#include "tensor/dtypes.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::cli {
namespace {

using core::FunctionAttr;
using core::Node;

/// Null if the attribute is missing or of another kind.
template <class T>
const T* attr_if(const Node& node, std::string_view name) {
  const core::AttrValue* value = node.attrs.find(name);
  return value != nullptr && value->holds<T>() ? &value->get<T>() : nullptr;
}

void add_capped(int64_t& total, double amount) {
  const bool fits = static_cast<double>(total) + amount < 0x1p62;
  total = fits ? total + static_cast<int64_t>(amount) : std::numeric_limits<int64_t>::max();
}

void add_tensor(Parameters& parameters, DType dtype, const Shape& shape) {
  ++parameters.tensors;
  if (!shape.is_known() || !kPlain.contains(dtype)) return;
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(size);
  add_capped(parameters.elements, elements);
  add_capped(parameters.bytes, elements * static_cast<double>(element_size(dtype)));
}

void count_parameters(const Node& node, Census& census) {
  if (node.op == "Const") {
    const auto* value = attr_if<Tensor>(node, "value");
    if (value != nullptr && value->rank() > 0 && (kInexact | kQuantized).contains(value->dtype())) {
      add_tensor(census.constants, value->dtype(), value->shape());
    }
  } else if (is_variable_op(node.op)) {
    const auto* dtype = attr_if<DType>(node, "dtype");
    const auto* shape = attr_if<Shape>(node, "shape");
    if (dtype != nullptr && shape != nullptr) add_tensor(census.variables, *dtype, *shape);
  }
}

void count_module_op(const mlir::Operation& op, Census& census) {
  if (op.name != "return") ++census.module_op_counts[std::string(op.name)];
  if (op.name != "constant" || op.results.size() != 1) return;
  const mlir::Type& type = *op.results[0].type;
  // One number may stand for all the elements.
  if (kInexact.contains(type.dtype) && op["value"].bytes.size() > element_size(type.dtype)) {
    add_tensor(census.constants, type.dtype, type.shape);
  }
}

/// Counts what a StableHLO module holds, and lists as a fault whatever keeps it from running.
void count_module(const Node& node, Census& census) try {
  const mlir::Module module(node.attr<std::string>("module"));
  std::vector<const mlir::Region*> pending;
  for (const auto& [name, body] : module.functions()) pending.push_back(body);
  while (!pending.empty()) {
    const mlir::Region& region = *pending.back();
    pending.pop_back();
    for (const mlir::Operation& op : region.operations) {
      count_module_op(op, census);
      for (const mlir::Region& inner : op.regions) pending.push_back(&inner);
    }
  }
  core::FunctionLibrary scratch;
  core::translate_node(node, std::vector<core::Fact>(node.inputs.size()), scratch,
                       core::Target::kTenon);
} catch (const Error&) {
  census.faults.emplace_back(current_error(describe(node)).what());
}

void add_unsupported_dtypes(const Node& node, std::set<DTypeUse>& uses) {
  if (node.def == nullptr) return;
  for (const core::AttrSchema& attr : node.def->signature().attrs) {
    std::span<const DType> dtypes;
    if (const auto* one = attr_if<DType>(node, attr.name)) dtypes = {one, 1};
    if (const auto* list = attr_if<std::vector<DType>>(node, attr.name)) dtypes = *list;
    for (const DType dtype : dtypes) {
      if (!(attr.dtypes.empty() ? kAnyDType : attr.dtypes).contains(dtype))
        uses.insert({node.op, dtype});
    }
  }
}

void count_node(const core::Graph& graph, const Node& node, Census& census) {
  ++census.op_counts[node.op];
  if (node.def == nullptr && !graph.functions.contains(node.op)) {
    census.unsupported_ops.insert(node.op);
  }
  add_unsupported_dtypes(node, census.unsupported_dtypes);
  if (node.fault) census.faults.emplace_back(node.fault->what());
  if (node.op == "XlaCallModule" && !node.fault) count_module(node, census);
  count_parameters(node, census);
}

/// Appends the names of what the node may run: its op, and the functions in its attributes.
void add_callees(const Node& node, std::vector<std::string>& names) {
  names.push_back(node.op);
  for (const auto& [name, value] : node.attrs) {
    if (value.holds<FunctionAttr>()) names.push_back(value.get<FunctionAttr>().name);
    if (!value.holds<std::vector<FunctionAttr>>()) continue;
    for (const auto& branch : value.get<std::vector<FunctionAttr>>()) names.push_back(branch.name);
  }
}

/// The function's nodes. A damaged one has none, and its error is added to `faults`.
std::span<const Node> body_nodes(const core::Function& function, std::vector<std::string>& faults) {
  try {
    return function.body().nodes;
  } catch (const Error& error) {
    faults.emplace_back(error.what());
    return {};
  }
}

}  // namespace

Census take_census(const core::Graph& graph) {
  Census census;
  for (const Node& node : graph) count_node(graph, node, census);
  for (const auto& [name, function] : graph.functions) {
    for (const Node& node : body_nodes(*function, census.faults)) {
      if (node.op == "_Arg") continue;
      ++census.function_nodes;
      count_node(graph, node, census);
    }
  }
  return census;
}

Needs needs_of(const core::Graph& graph, const std::vector<bool>& needed) {
  Needs needs;
  std::vector<std::string> pending;
  const auto add = [&](const Node& node) {
    add_callees(node, pending);
    add_unsupported_dtypes(node, needs.unsupported_dtypes);
  };
  for (core::NodeId id = 0; id < graph.size(); ++id) {
    if (needed[id]) add(graph[id]);
  }
  std::vector<std::string> faults;
  while (!pending.empty()) {
    const auto [name, is_new] = needs.ops.insert(std::move(pending.back()));
    pending.pop_back();
    const auto function = graph.functions.find(*name);
    if (!is_new || function == graph.functions.end()) continue;
    for (const Node& node : body_nodes(*function->second, faults)) add(node);
  }
  return needs;
}

}  // namespace tenon::cli
