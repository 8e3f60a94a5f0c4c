#include "tenon/graph.h"

#include "api/handles.h"
#include "base/fail.h"
#include "base/memory_files.h"
#include "formats/graph_def.h"
#include "formats/model_file.h"

namespace tenon {

Graph::Graph(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

Graph Graph::load(const std::string& path) {
  return Handles::wrap(core::load_model({.path = path, .initialize = false}).graph);
}

Graph Graph::parse(std::string_view bytes) {
  // A frozen graph is mostly weights, so it is decoded where it lies.
  if (core::binary_format(bytes) == core::ModelFormat::kGraphDef) {
    try {
      return Handles::wrap(std::make_shared<const core::Graph>(core::decode_graph_def(bytes)));
    } catch (const std::exception&) {
      throw current_error("the GraphDef cannot be read");
    }
  }
  const std::string name = "<bytes>";
  const std::shared_ptr<FileSystem> files = memory_files();
  files->write(name, {&bytes, 1});
  return Handles::wrap(core::load_model({.path = name, .files = files, .initialize = false}).graph);
}

std::vector<NodeInfo> Graph::nodes() const {
  std::vector<NodeInfo> nodes;
  nodes.reserve(impl_->graph->size());
  for (const core::Node& node : *impl_->graph) nodes.push_back({node.name, node.op});
  return nodes;
}

}  // namespace tenon
