#include "ops/registry.h"

#include <utility>

namespace tenon::core {

// The build lists each file `NAME_ops.cc` under this folder in families.inc.
#define TENON_FAMILY(name) void register_##name##_ops(OpRegistry& registry);
#include "families.inc"
#undef TENON_FAMILY

const OpRegistry& builtin_ops() {
  // Never destroyed, since a host may run graphs from its own static destructors.
  static const OpRegistry* const registry = [] {
    auto* all = new OpRegistry;
#define TENON_FAMILY(name) register_##name##_ops(*all);
#include "families.inc"
#undef TENON_FAMILY
    return all;
  }();
  return *registry;
}

Node make_node(std::string_view op, std::vector<Output> inputs, Attrs attrs) {
  return {.op = std::string(op),
          .def = builtin_ops().find(op),
          .inputs = std::move(inputs),
          .attrs = std::move(attrs)};
}

}  // namespace tenon::core
