#include "graph/node_sets.h"
#include "graph/copy.h"

namespace tenon::core {

NodeId node_of(const Graph& graph, std::string_view name) {
  return graph.find(parse_tensor_name(name).node);
}

std::vector<bool> ancestors(const Graph& graph, std::vector<NodeId> roots,
                            std::span<const Output> cut) {
  std::vector<bool> is_given(graph.size());
  for (const Output tensor : cut) is_given[tensor.node] = true;
  std::vector<bool> is_needed(graph.size());
  while (!roots.empty()) {
    const NodeId id = roots.back();
    roots.pop_back();
    if (id == kNoNode || is_needed[id]) continue;
    is_needed[id] = true;
    if (is_given[id]) continue;
    for (const Output input : graph[id].inputs) roots.push_back(input.node);
    roots.insert(roots.end(), graph[id].controls.begin(), graph[id].controls.end());
  }
  return is_needed;
}

Graph copy_nodes(const Graph& graph, const std::vector<bool>& is_kept) {
  Graph copy;
  copy.functions = graph.functions;
  copy.versions = graph.versions;
  std::vector<NodeId> new_ids(graph.size(), kNoNode);
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_kept[id]) new_ids[id] = copy.add(graph[id]);
  }
  for (NodeId id = 0; id < copy.size(); ++id) {
    renumber(copy.edit(id), [&](NodeId old) { return new_ids[old]; });
  }
  return copy;
}

}  // namespace tenon::core
