#include "graph/node.h"

#include "base/fail.h"
#include "graph/op.h"

namespace tenon::core {

const AttrValue* Node::find_attr(std::string_view attr_name) const {
  if (const AttrValue* given = attrs.find(attr_name)) return given;
  const AttrSchema* declared = def != nullptr ? def->signature().find_attr(attr_name) : nullptr;
  return declared != nullptr && declared->default_value ? &*declared->default_value : nullptr;
}

const AttrValue& Node::attr_value(std::string_view attr_name) const {
  const AttrValue* value = find_attr(attr_name);
  require(value != nullptr, "the attribute '{}' is missing", attr_name);
  return *value;
}

std::string describe(const Node& node) {
  // A plan's own ops would mean nothing to the reader.
  if (node.def != nullptr && node.def->is_internal()) return fmt::format("node '{}'", node.name);
  return fmt::format("node '{}' ({})", node.name, node.op);
}

std::shared_ptr<Weight> constant_weight(const Node& node) {
  if (node.op != "Const" || node.fault || !node.inputs.empty()) return nullptr;
  const AttrValue* value = node.attrs.find("value");
  const AttrValue* dtype = node.attrs.find("dtype");
  const bool is_float = dtype != nullptr && dtype->holds<DType>() && dtype->get<DType>() == f32;
  return is_float && value != nullptr ? value->weight() : nullptr;
}

void set_fault(Node& node, const Error& error) {
  if (node.fault) return;
  node.fault = std::make_shared<const Error>(error.code(),
                                             fmt::format("{}: {}", describe(node), error.what()));
}

}  // namespace tenon::core
