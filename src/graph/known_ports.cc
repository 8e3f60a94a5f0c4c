#include "graph/known_ports.h"

#include "graph/op.h"

namespace tenon::core {
namespace {

std::optional<std::vector<Port>> known_ports(const Node& node, const FunctionLibrary& library,
                                             bool are_inputs) {
  const Schema* signature = find_signature(node, library);
  if (signature == nullptr) return std::nullopt;
  try {
    if (node.def != nullptr) return are_inputs ? input_ports(node) : output_ports(node);
    std::vector<Port> ports;
    for (const ArgSchema& arg : are_inputs ? signature->inputs : signature->outputs) {
      if (arg.is_type_list || !arg.count_attr.empty()) return std::nullopt;
      ports.push_back({&arg, arg.type_attr.empty() ? arg.dtype : node.attr<DType>(arg.type_attr)});
    }
    return ports;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

const Schema* find_signature(const Node& node, const FunctionLibrary& library) {
  if (node.def != nullptr) return &node.def->signature();
  const auto function = library.find(node.op);
  return function == library.end() ? nullptr : &function->second->signature();
}

std::optional<std::vector<Port>> known_inputs(const Node& node, const FunctionLibrary& library) {
  return known_ports(node, library, true);
}

std::optional<std::vector<Port>> known_outputs(const Node& node, const FunctionLibrary& library) {
  return known_ports(node, library, false);
}

}  // namespace tenon::core
