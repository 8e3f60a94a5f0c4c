#include "formats/graph_def.h"

#include "base/fail.h"
#include "codecs/wire.h"
#include "formats/function_def.h"
#include "formats/node_def.h"

namespace tenon::core {
namespace {

namespace graph_field {
enum : uint32_t { kNode = 1, kLibrary = 2, kVersions = 4 };
}
namespace versions_field {
enum : uint32_t { kProducer = 1, kMinConsumer = 2 };
}

// The GraphDef version of TensorFlow 2.19, whose behaviour Tenon follows.
constexpr int32_t kConsumerVersion = 2129;
// Up to this version, a placeholder's empty shape stood for any shape.
constexpr int32_t kLastWithoutScalarPlaceholders = 21;

Versions decode_versions(std::string_view wire) {
  Versions versions;
  for (const WireField& field : WireFields(wire)) {
    if (field.number() == versions_field::kProducer) {
      versions.producer = static_cast<int32_t>(field.integer());
    } else if (field.number() == versions_field::kMinConsumer) {
      versions.min_consumer = static_cast<int32_t>(field.integer());
    }
  }
  if (versions.min_consumer > kConsumerVersion) {
    fail(Code::kUnimplemented,
         "the graph needs a reader of GraphDef version {} or later, and Tenon reads version {}",
         versions.min_consumer, kConsumerVersion);
  }
  return versions;
}

}  // namespace

Graph decode_graph_def(std::string_view wire) {
  Graph graph;
  std::vector<std::string_view> nodes;
  std::vector<std::string_view> libraries;
  for (const WireField& field : WireFields(wire)) {
    switch (field.number()) {
      case graph_field::kNode: nodes.push_back(field.bytes()); break;
      case graph_field::kLibrary: libraries.push_back(field.bytes()); break;
      case graph_field::kVersions: graph.versions = decode_versions(field.bytes()); break;
      default: break;
    }
  }
  graph.functions = decode_function_library(libraries);

  for (const std::string_view node_def : nodes) {
    Node node = decode_node(node_def);
    if (graph.versions.producer <= kLastWithoutScalarPlaceholders && node.op == "Placeholder" &&
        declared_shape(node) == Shape::scalar()) {
      node.attrs.set("shape", Shape::unknown());
    }
    graph.add(std::move(node));
  }

  const auto find_node = [&](std::string_view name) { return graph.find(name); };
  const auto find_output = [&](std::string_view name) {
    const TensorName tensor = parse_tensor_name(name);
    return Output{graph.find(tensor.node), tensor.index};
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    connect_node(graph.edit(id), nodes[id], find_output, find_node);
  }
  return graph;
}

}  // namespace tenon::core
