#include "protos/graph_def.h"

#include "base/fail.h"
#include "codecs/wire_writer.h"
#include "graph/versions.h"
#include "protos/function_def.h"
#include "protos/node_def.h"
#include "protos/saved_gradients.h"

namespace tenon::core {
namespace {

namespace graph_field {
enum : uint32_t { kNode = 1, kLibrary = 2, kVersions = 4 };
}
namespace versions_field {
enum : uint32_t { kProducer = 1, kMinConsumer = 2 };
}

Versions decode_versions(std::string_view wire) {
  Versions versions;
  for (const WireField& field : WireFields(wire)) {
    if (field.tag() == varint_tag(versions_field::kProducer)) {
      versions.producer = static_cast<int32_t>(field.integer());
    } else if (field.tag() == varint_tag(versions_field::kMinConsumer)) {
      versions.min_consumer = static_cast<int32_t>(field.integer());
    }
  }
  if (versions.min_consumer > kGraphDefVersion) {
    fail(Code::kUnimplemented,
         "the graph needs a reader of GraphDef version {} or later, and Tenon reads version {}",
         versions.min_consumer, kGraphDefVersion);
  }
  return versions;
}

/// TensorFlow refuses a hint to place a node beside one that the graph does not have.
void drop_lost_colocations(Node& node, const Graph& graph) {
  constexpr std::string_view kPrefix = "loc:@";
  const AttrValue* value = node.attrs.find("_class");
  if (value == nullptr || !value->holds<std::vector<std::string>>()) return;
  std::vector<std::string> hints = value->get<std::vector<std::string>>();
  std::erase_if(hints, [&](std::string_view hint) {
    return hint.starts_with(kPrefix) && graph.find(hint.substr(kPrefix.size())) == kNoNode;
  });
  if (hints.empty()) return node.attrs.erase("_class");
  node.attrs.set("_class", std::move(hints));
}

/// All but the nodes themselves.
GraphDefParts split_graph_def(std::string_view wire) {
  GraphDefParts parts;
  std::vector<std::string_view> libraries;
  for (const WireField& field : WireFields(wire)) {
    switch (field.tag()) {
      case bytes_tag(graph_field::kNode): parts.node_defs.push_back(field.bytes()); break;
      case bytes_tag(graph_field::kLibrary): libraries.push_back(field.bytes()); break;
      case bytes_tag(graph_field::kVersions):
        parts.versions = decode_versions(field.bytes());
        break;
      default: break;
    }
  }
  parts.functions = decode_function_library(libraries);
  return parts;
}

void decode_nodes(const GraphDefParts& parts, FunctionRef<void(Node)> take) {
  SharedAttrs shared;
  for (const std::string_view node_def : parts.node_defs) {
    Node node = decode_node(node_def, shared);
    if (!has_scalar_placeholders(parts.versions) && node.op == "Placeholder" &&
        declared_shape(node) == Shape::scalar()) {
      node.attrs.set("shape", Shape::unknown());
    }
    take(std::move(node));
  }
}

}  // namespace

GraphDefParts decode_graph_def_parts(std::string_view wire) {
  GraphDefParts parts = split_graph_def(wire);
  parts.nodes.reserve(parts.node_defs.size());
  decode_nodes(parts, [&](Node node) { parts.nodes.push_back(std::move(node)); });
  return parts;
}

Graph decode_graph_def(std::string_view wire, std::string_view object_graph) {
  GraphDefParts parts = split_graph_def(wire);
  Graph graph;
  graph.functions = std::move(parts.functions);
  graph.versions = parts.versions;
  decode_nodes(parts, [&](Node node) { graph.add(std::move(node)); });

  const SavedGradients gradients(graph.functions, object_graph);
  gradients.attach(graph.functions);
  const auto find_node = [&](std::string_view name) { return graph.find(name); };
  const auto find_output = [&](std::string_view name) {
    const TensorName tensor = parse_tensor_name(name);
    return Output{graph.find(tensor.node), tensor.index};
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    connect_node(graph.edit(id), parts.node_defs[id], find_output, find_node);
    gradients.attach(graph.edit(id));
  }
  return graph;
}

std::string encode_graph_def(const Graph& graph) {
  WireWriter wire;
  for (Node node : graph) {
    drop_lost_colocations(node, graph);
    wire.bytes(graph_field::kNode, encode_node(node, input_names(graph, node)));
  }
  if (!graph.functions.empty()) {
    wire.bytes(graph_field::kLibrary, encode_function_library(graph.functions));
  }
  return wire.bytes(graph_field::kVersions, encode_versions(graph.versions)).take();
}

std::vector<std::string> input_names(const Graph& graph, const Node& node) {
  std::vector<std::string> names;
  for (const Output input : node.inputs) {
    const std::string& source = graph[input.node].name;
    const bool needs_index = input.index != 0 || parse_tensor_name(source).node != source;
    names.push_back(needs_index ? graph.name_of(input) : source);
  }
  for (const NodeId control : node.controls) names.push_back("^" + graph[control].name);
  return names;
}

std::string encode_versions(const Versions& versions) {
  WireWriter wire;
  wire.integer(versions_field::kProducer, versions.producer);
  if (versions.min_consumer != 0) wire.integer(versions_field::kMinConsumer, versions.min_consumer);
  return wire.take();
}

}  // namespace tenon::core
