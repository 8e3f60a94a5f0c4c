#include "transforms/needed_part.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "graph/node_sets.h"
#include "ops/registry.h"
#include "transforms/extension.h"

namespace tenon::core {
namespace {

const std::string* shared_name_of(const Node& node) {
  const AttrValue* name = node.attrs.find("shared_name");
  return name != nullptr && name->holds<std::string>() ? &name->get<std::string>() : nullptr;
}

FunctionLibrary functions_used_by(const Graph& graph) {
  return functions_used(std::vector(graph.begin(), graph.end()), graph.functions);
}

Graph copy_ancestors(const Graph& graph, std::span<const Output> roots) {
  std::vector<NodeId> nodes;
  for (const Output root : roots) nodes.push_back(root.node);
  return copy_nodes(graph, ancestors(graph, std::move(nodes)));
}

}  // namespace

Output root_named(const Graph& graph, std::string_view name) {
  return {node_of(graph, name), parse_tensor_name(name).index};
}

Graph needed_nodes(const Graph& graph, std::span<const Output> roots) {
  Graph part = copy_ancestors(graph, roots);
  std::vector<Output> new_roots;
  for (const auto [id, index] : roots) {
    if (id != kNoNode) new_roots.push_back({part.find(graph[id].name), index});
  }
  std::vector<int32_t> last_read(part.size());
  const auto note = [&](Output read) {
    last_read[read.node] = std::max(last_read[read.node], read.index);
  };
  std::ranges::for_each(new_roots, note);
  for (const Node& node : part) std::ranges::for_each(node.inputs, note);
  bool is_changed = false;
  for (NodeId id = 0; id < part.size(); ++id) is_changed |= retract(part.edit(id), last_read[id]);
  return is_changed ? copy_ancestors(part, new_roots) : std::move(part);
}

Graph needed_part(const Graph& graph, std::vector<Output> roots, bool keeps_initializers) {
  const FunctionLibrary functions = functions_used_by(needed_nodes(graph, roots));
  std::set<std::string_view> named;
  for (const auto& [key, function] : functions) {
    for (const Node& node : function->body().nodes) {
      if (const std::string* name = shared_name_of(node)) named.insert(*name);
    }
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    const std::string* name = shared_name_of(graph[id]);
    if (name != nullptr && named.contains(name->empty() ? graph[id].name : *name)) {
      roots.push_back({id, 0});
    }
  }
  std::vector<NodeId> initializers;
  if (keeps_initializers) initializers = needed_initializers(graph, roots);
  for (const NodeId id : initializers) roots.push_back({id, 0});

  Graph part = needed_nodes(graph, roots);
  part.functions = functions_used_by(part);
  for (const NodeId id : initializers) part.initializers.push_back(part.find(graph[id].name));
  return part;
}

std::vector<NodeId> needed_initializers(const Graph& graph, std::span<const Output> roots,
                                        std::span<const Output> fed) {
  std::set<std::pair<NodeId, int32_t>> is_fed;
  for (const Output input : fed) is_fed.emplace(input.node, input.index);
  std::vector<bool> is_needed(graph.size());
  const auto need = [&](NodeId root) {
    for (std::vector pending{root}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (id == kNoNode || is_needed[id]) continue;
      is_needed[id] = true;
      for (const Output input : graph[id].inputs) {
        if (!is_fed.contains({input.node, input.index})) pending.push_back(input.node);
      }
      pending.insert(pending.end(), graph[id].controls.begin(), graph[id].controls.end());
    }
  };
  for (const Output root : roots) need(root.node);

  // An initializer reads only variables that were built before its own.
  std::vector<NodeId> initializers;
  for (auto id = graph.initializers.rbegin(); id != graph.initializers.rend(); ++id) {
    if (!is_needed[graph[*id].inputs[0].node]) continue;
    need(*id);
    initializers.push_back(*id);
  }
  std::ranges::reverse(initializers);
  return initializers;
}

void separate_fetches(Graph& graph, std::span<const std::string> feeds,
                      std::span<std::string> fetches) {
  std::map<std::pair<NodeId, int32_t>, NodeId> copies;
  for (const std::string& feed : feeds) {
    const auto [id, index] = root_named(graph, feed);
    if (id != kNoNode) copies.emplace(std::pair(id, index), kNoNode);
  }
  for (std::string& fetch : fetches) {
    const Output fed = root_named(graph, fetch);
    const auto copy = copies.find({fed.node, fed.index});
    if (copy == copies.end()) continue;
    if (copy->second == kNoNode) {
      const DType dtype = graph.dtype_of(fed);
      if (dtype == DType::kInvalid) continue;
      Node identity = make_node("Identity", {fed}, {{"T", dtype}});
      identity.name = graph[fed.node].name + "/result";
      while (graph.find(identity.name) != kNoNode) identity.name += '_';
      copy->second = graph.add(std::move(identity));
    }
    fetch = graph.name_of({copy->second, 0});
  }
}

}  // namespace tenon::core
