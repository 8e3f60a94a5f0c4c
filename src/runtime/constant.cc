#include "runtime/constant.h"

#include <map>
#include <utility>

#include "graph/op.h"
#include "runtime/session.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

bool is_computable(const Node& node) {
  return node.def != nullptr && node.def->effect == Effect::kPure && node.def->run != nullptr &&
         node.op != "PlaceholderWithDefault";
}

}  // namespace

Tensor constant_value(GraphBuilder& builder, Output output) {
  if (const Fact& fact = builder.fact(output); fact.value.is_valid()) return fact.value;

  // A copy of what the tensor is computed from, back to the values that are known.
  const auto part = std::make_shared<Graph>();
  std::map<NodeId, NodeId> copies;
  std::vector<NodeId> unconnected;
  const auto add = [&](Node node) {
    node.name = fmt::format("{}#{}", node.name, part->size());
    node.controls.clear();
    return part->add(std::move(node));
  };
  const auto copy_of = [&](Output source) -> Output {
    if (const Tensor& value = builder.fact(source).value; value.is_valid()) {
      return {add(make_constant(value)), 0};
    }
    const auto [entry, is_new] = copies.try_emplace(source.node);
    if (is_new) unconnected.push_back(entry->second = add(builder.graph()[source.node]));
    return {entry->second, source.index};
  };
  const std::string fetch = part->name_of(copy_of(output));
  while (!unconnected.empty()) {
    Node& node = part->edit(unconnected.back());
    unconnected.pop_back();
    if (!is_computable(node)) return {};
    for (Output& input : node.inputs) input = copy_of(input);
  }
  return Session(part, {.threads = 1}).run({.fetches = {&fetch, 1}})[0];
}

}  // namespace tenon::core
