#include "models/open_inputs.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "graph/node_sets.h"
#include "graph/op.h"
#include "models/topology.h"
#include "tensor/shapes.h"

namespace tenon::core {
namespace {

/// The node that gives this one's input, or `kNoNode`.
NodeId producer_of(const Node& node, size_t input) {
  return input < node.inputs.size() ? node.inputs[input].node : kNoNode;
}

/// The queue or iterator that the node fills, or `kNoNode`.
NodeId pipeline_filled_by(const Node& node) {
  if (node.op == "MakeIterator") return producer_of(node, 1);
  return node.op.starts_with("QueueEnqueue") ? producer_of(node, 0) : kNoNode;
}

bool holds_own_data(const Graph& graph, const Node& pipeline) try {
  if (pipeline.op != "OneShotIterator") return false;
  const auto reaches_outside = [&](const Node& node) {
    return (node.def == nullptr && !graph.functions.contains(node.op)) ||
           node.op == "TFRecordDataset" || node.op == "TextLineDataset" || node.op == "ReadFile";
  };
  return std::ranges::none_of(
      functions_used({&pipeline, 1}, graph.functions), [&](const auto& used) {
        return std::ranges::any_of(used.second->body().nodes, reaches_outside);
      });
} catch (const Error&) {
  return false;  // A damaged function gives no data.
}

/// Unknown unless the attribute lists that many shapes.
Shape listed_shape(const Node& node, std::string_view attr, int index) {
  const AttrValue* value = node.attrs.find(attr);
  if (value == nullptr || !value->holds<std::vector<Shape>>()) return Shape::unknown();
  const auto& shapes = value->get<std::vector<Shape>>();
  return index >= 0 && index < std::ssize(shapes) ? shapes[index] : Shape::unknown();
}

class PipelineFinder {
 public:
  PipelineFinder(const Graph& graph, const std::vector<NodeId>& roots,
                 std::span<const Output> given)
      : graph_(graph), given_(given), is_root_(graph.size()), is_filled_(graph.size()) {
    for (const NodeId root : roots) is_root_[root] = true;
    const std::vector<bool> is_needed = ancestors(graph, roots, given);
    std::vector<bool> is_fed(graph.size());
    for (const Output tensor : given) is_fed[tensor.node] = true;
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (!is_needed[id] || (is_fed[id] && passes_on(graph[id]))) continue;
      if (const NodeId filled = pipeline_filled_by(graph[id]); filled != kNoNode) {
        is_filled_[filled] = true;
      }
      for (const Output input : graph[id].inputs) {
        if (input.node == kNoNode || !is_needed[input.node]) continue;
        if (reads_pipeline(graph[input.node]) || passes_on(graph[input.node])) {
          readers_[{input.node, input.index}].push_back(id);
        }
      }
    }
  }

  std::vector<OpenInput> find() const {
    std::vector<OpenInput> inputs;
    std::optional<Topology> topology;
    for (const auto& [place, readers] : readers_) {
      const Output tensor{place.first, place.second};
      const Node& node = graph_[tensor.node];
      if (!reads_pipeline(node) || is_given(tensor) || is_filled_[producer_of(node, 0)]) continue;
      if (!topology) topology.emplace(graph_);
      if (topology->is_nested(tensor.node)) continue;
      inputs.push_back({last_alias(tensor), pipeline_shape(graph_, tensor),
                        holds_own_data(graph_, graph_[producer_of(node, 0)])});
    }
    return inputs;
  }

 private:
  static bool passes_on(const Node& node) {
    return (node.op == "Identity" || has_default(node)) && node.inputs.size() == 1;
  }

  bool is_given(Output tensor) const { return std::ranges::count(given_, tensor) > 0; }

  /// Authors name the place to feed by passing the tensor through an Identity.
  Output last_alias(Output tensor) const {
    while (true) {
      const auto found = readers_.find({tensor.node, tensor.index});
      if (found == readers_.end() || found->second.size() != 1) return tensor;
      const NodeId reader = found->second.front();
      if (!passes_on(graph_[reader]) || is_root_[reader]) return tensor;
      tensor = {reader, 0};
    }
  }

  const Graph& graph_;
  std::span<const Output> given_;
  std::vector<bool> is_root_;
  std::vector<bool> is_filled_;
  /// The nodes that will run, by the tensor of a pipeline or of an alias that they read.
  std::map<std::pair<NodeId, int32_t>, std::vector<NodeId>> readers_;
};

}  // namespace

bool reads_pipeline(const Node& node) {
  const bool is_reader = node.op.starts_with("QueueDequeue") || node.op == "IteratorGetNext" ||
                         node.op == "IteratorGetNextSync";
  return is_reader && producer_of(node, 0) != kNoNode;
}

Shape pipeline_shape(const Graph& graph, Output tensor) {
  const Node& reader = graph[tensor.node];
  if (reader.op.starts_with("Iterator")) return listed_shape(reader, "output_shapes", tensor.index);
  const Node& queue = graph[producer_of(reader, 0)];
  const int index = tensor.index - (queue.op.starts_with("Priority") ? 1 : 0);
  const Shape shape = listed_shape(queue, "shapes", index);
  if (!shape.has_rank()) return listed_shape(reader, "_output_shapes", tensor.index);
  return reader.inputs.size() > 1 ? concat({kUnknown}, shape) : shape;
}

std::vector<OpenInput> open_placeholders(const Graph& graph, const std::vector<NodeId>& roots,
                                         std::span<const Output> given) {
  std::vector<bool> is_needed = ancestors(graph, roots, given);
  for (const Output tensor : given) is_needed[tensor.node] = false;
  std::vector<OpenInput> inputs;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (is_needed[id] && (is_placeholder(node) || has_default(node))) {
      inputs.push_back({{id, 0}, declared_shape(node), has_default(node)});
    }
  }
  return inputs;
}

std::vector<OpenInput> open_inputs(const Graph& graph, const std::vector<NodeId>& roots,
                                   std::span<const Output> given) {
  std::vector<OpenInput> inputs = PipelineFinder(graph, roots, given).find();
  std::vector<Output> cut(given.begin(), given.end());
  for (const OpenInput& input : inputs) cut.push_back(input.tensor);
  for (OpenInput& input : open_placeholders(graph, roots, cut)) inputs.push_back(std::move(input));
  return inputs;
}

std::vector<NodeId> table_initializers(const Graph& graph, const std::vector<bool>& needed) {
  std::vector<NodeId> ids;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const NodeId table = producer_of(node, 0);
    if (table == kNoNode || !needed[table] || needed[id]) continue;
    const bool imports = node.op.starts_with("LookupTableImport");
    if (node.op.starts_with("InitializeTable") ||
        (imports && graph[table].op.starts_with("HashTable"))) {
      ids.push_back(id);
    }
  }
  return ids;
}

}  // namespace tenon::core
