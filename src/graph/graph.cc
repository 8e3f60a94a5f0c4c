#include "graph/graph.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "graph/known_ports.h"

namespace tenon::core {
namespace {

void require_open(const Graph& graph, std::string_view kind, const std::string& name) {
  if (!graph.is_finalized()) return;
  fail(Code::kFailedPrecondition, "cannot add the {} '{}': the graph is finalized", kind, name);
}

uint32_t hash_of_name(std::string_view name) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(name));
}

}  // namespace

size_t Graph::slot_for(std::string_view name, uint32_t hash) const {
  const size_t mask = index_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const NameSlot slot = index_[at];
    if (slot.id == kNoNode || (slot.hash == hash && nodes_[slot.id].name == name)) return at;
  }
}

void Graph::grow_index() {
  constexpr size_t kFirstSize = 16;
  const size_t size = std::max(2 * index_.size(), kFirstSize);
  for (const NameSlot slot : std::exchange(index_, std::vector<NameSlot>(size))) {
    if (slot.id == kNoNode) continue;
    size_t at = slot.hash & (size - 1);
    while (index_[at].id != kNoNode) at = (at + 1) & (size - 1);
    index_[at] = slot;
  }
}

NodeId Graph::add(Node node) {
  require_open(*this, "node", node.name);
  if (2 * nodes_.size() >= index_.size()) grow_index();
  const uint32_t hash = hash_of_name(node.name);
  NameSlot& slot = index_[slot_for(node.name, hash)];
  require(slot.id == kNoNode, "two nodes are named '{}'", node.name);
  nodes_.push_back(std::move(node));
  slot = {hash, size() - 1};
  return slot.id;
}

NodeId Graph::find(std::string_view name) const {
  return index_.empty() ? kNoNode : index_[slot_for(name, hash_of_name(name))].id;
}

NodeId Graph::node_named(std::string_view name) const {
  if (name.starts_with('^')) name.remove_prefix(1);
  const std::string_view node_name = parse_tensor_name(name).node;
  const NodeId id = find(node_name);
  if (id != kNoNode) return id;
  std::vector<std::string> names;
  names.reserve(nodes_.size());
  for (const Node& node : nodes_) names.push_back(node.name);
  fail(Code::kNotFound, "the graph has no node named '{}'{}", node_name, suggest(node_name, names));
}

Output Graph::output_named(std::string_view name) const {
  const Output output{node_named(name), parse_tensor_name(name).index};
  const auto ports = known_outputs(nodes_[output.node], functions);
  if (ports && static_cast<size_t>(output.index) >= ports->size()) {
    fail(Code::kOutOfRange, "there is no tensor '{}': {} has {} output{}", name,
         describe(nodes_[output.node]), ports->size(), ports->size() == 1 ? "" : "s");
  }
  return output;
}

std::string Graph::name_of(Output output) const {
  return fmt::format("{}:{}", nodes_[output.node].name, output.index);
}

DType Graph::dtype_of(Output output) const {
  const auto declared = known_outputs(nodes_[output.node], functions);
  if (declared && static_cast<size_t>(output.index) < declared->size()) {
    return (*declared)[output.index].dtype;
  }
  if (const auto callee = functions.find(nodes_[output.node].op); callee != functions.end()) {
    const std::vector<ArgSchema>& results = callee->second->signature().outputs;
    const auto is_fixed = [](const ArgSchema& arg) {
      return arg.type_attr.empty() && arg.count_attr.empty();
    };
    if (static_cast<size_t>(output.index) < results.size() &&
        std::ranges::all_of(results, is_fixed)) {
      return results[output.index].dtype;
    }
  }
  for (const Node& node : nodes_) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != output) continue;
      const auto expected = known_inputs(node, functions);
      if (expected && i < expected->size()) return (*expected)[i].dtype;
    }
  }
  return DType::kInvalid;
}

void add_function(Graph& graph, const std::shared_ptr<const Function>& function,
                  const FunctionLibrary& callees) {
  constexpr int32_t kFirstVersionWithFunctions = 12;
  require_open(graph, "function", function->name());
  add_function(graph.functions, function, callees);
  graph.versions.min_consumer = std::max(graph.versions.min_consumer, kFirstVersionWithFunctions);
}

TensorName parse_tensor_name(std::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name, 0};
  int32_t index = -1;
  const char* end = std::from_chars(name.begin() + colon + 1, name.end(), index).ptr;
  if (end != name.end() || index < 0) return {name, 0};
  return {name.substr(0, colon), index};
}

bool is_placeholder(const Node& node) {
  return node.op == "Placeholder" || node.op == "PlaceholderV2";
}

Shape declared_shape(const Node& node) {
  const bool declares = is_placeholder(node) || node.op == "PlaceholderWithDefault";
  const AttrValue* shape = declares ? node.find_attr("shape") : nullptr;
  return shape != nullptr && shape->holds<Shape>() ? shape->get<Shape>() : Shape::unknown();
}

}  // namespace tenon::core
