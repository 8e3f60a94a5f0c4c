#include "protos/trainable.h"

#include <map>
#include <set>
#include <vector>

#include "codecs/wire.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "protos/meta_graph_fields.h"

namespace tenon::core {
namespace {

Ints integers(std::string_view message, uint32_t number) {
  Ints found;
  for (const WireField& field : WireFields(message)) {
    if (!field.lists(number)) continue;
    field.for_each_integer([&](int64_t value) { found.push_back(value); });
  }
  return found;
}

/// Zero if it is left out.
int64_t integer(std::string_view message, uint32_t number) {
  const Ints found = integers(message, number);
  return found.empty() ? 0 : found.back();
}

/// TensorFlow 1 lists every variable in one collection, and the trainable ones in another too.
std::set<NodeId> untrainable_by_collections(std::string_view meta_graph, const Graph& graph) {
  std::set<NodeId> listed;
  std::set<NodeId> trainable;
  for_each_bytes(meta_graph, meta_graph_field::kCollection, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    const bool is_trainable = entry.key == "trainable_variables";
    if (!is_trainable && entry.key != "variables" && entry.key != "local_variables") return;
    const std::string_view list = find_bytes(entry.value, collection_field::kBytes);
    for_each_bytes(list, collection_field::kListItem, [&](std::string_view variable) {
      const std::string_view name = peek_bytes(variable, variable_field::kVariable);
      (is_trainable ? trainable : listed).insert(graph.find(parse_tensor_name(name).node));
    });
  });
  std::erase_if(listed, [&](NodeId id) { return id == kNoNode || trainable.contains(id); });
  return listed;
}

/// The positions in the object graph of the variables that are not trainable.
std::set<int64_t> untrainable_objects(std::string_view object_graph) {
  std::vector<std::string_view> objects;
  for_each_bytes(object_graph, object_graph_field::kObject,
                 [&](std::string_view object) { objects.push_back(object); });
  std::set<int64_t> found;
  if (objects.empty()) return found;
  for (int64_t id = 0; id < std::ssize(objects); ++id) {
    const std::string_view variable = find_bytes(objects[id], object_field::kVariable);
    if (!variable.empty() && integer(variable, object_field::kIsTrainable) == 0) found.insert(id);
  }
  // Freezing a Keras layer leaves its variables' flags as they were, but moves them to this list.
  for_each_bytes(objects[0], object_field::kChild, [&](std::string_view child) {
    if (find_bytes(child, object_field::kChildName) != "non_trainable_variables") return;
    const auto list = static_cast<size_t>(integer(child, object_field::kChildId));
    if (list >= objects.size()) return;
    for_each_bytes(objects[list], object_field::kChild, [&](std::string_view item) {
      found.insert(integer(item, object_field::kChildId));
    });
  });
  return found;
}

/// Objects' names need not be unique. But a function's last arguments are the objects that it
/// captured, so its call shows their nodes.
std::set<NodeId> untrainable_by_objects(std::string_view object_graph, const Graph& graph) {
  const std::set<int64_t> untrainable = untrainable_objects(object_graph);
  std::map<std::string_view, std::string_view> functions;
  for_each_bytes(object_graph, object_graph_field::kFunction, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    functions.emplace(entry.key, entry.value);
  });
  std::set<NodeId> found;
  for (const Node& node : graph) {
    const AttrValue* callee = node.attrs.find("f");
    if (callee == nullptr || !callee->holds<FunctionAttr>()) continue;
    const Ints captures =
        integers(functions[callee->get<FunctionAttr>().name], object_graph_field::kBoundInput);
    auto input = node.inputs.rbegin();
    for (auto object = captures.rbegin(); object != captures.rend() && input != node.inputs.rend();
         ++object, ++input) {
      if (untrainable.contains(*object)) found.insert(input->node);
    }
  }
  return found;
}

}  // namespace

void mark_untrainable_variables(std::string_view meta_graph, Graph& graph) {
  const std::string_view object_graph = find_bytes(meta_graph, meta_graph_field::kObjectGraph);
  for (const NodeId id : object_graph.empty() ? untrainable_by_collections(meta_graph, graph)
                                              : untrainable_by_objects(object_graph, graph)) {
    if (is_variable(graph[id])) mark_not_trainable(graph.edit(id));
  }
}

}  // namespace tenon::core
