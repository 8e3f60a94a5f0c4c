// The public functions that load. They stand apart from the rest of their classes so that
// libtensorflow, which calls none of them, links no reader but TensorFlow's.
#include "api/handles.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "base/memory_files.h"
#include "models/proto_file.h"
#include "protos/graph_def.h"
#include "readers/open_model.h"
#include "tenon/model.h"

namespace tenon {
namespace {

core::LoadedModel load_from(std::shared_ptr<FileSystem> files, const std::string& path,
                            const ModelOptions& options) {
  core::LoadedModel model;
  run_within({options.init.timeout, options.init.cancel}, [&] {
    model = core::open_model({.path = path,
                              .checkpoint = options.checkpoint,
                              .tags = options.tags,
                              .files = std::move(files),
                              .map_weights = options.map_weights,
                              .session = to_config(options.session)});
  });
  return model;
}

}  // namespace

Model Model::load(const std::string& path, const ModelOptions& options) try {
  return Handles::wrap(load_from(nullptr, path, options));
} catch (const std::exception&) {
  throw current_error({});
}

Model Model::from_memory(std::map<std::string, std::string> files,
                         const ModelOptions& options) try {
  require(!files.empty(), "there is no model: no files were given");
  std::vector<std::string> paths;
  paths.reserve(files.size());
  for (const auto& [path, content] : files) paths.push_back(path);
  const std::shared_ptr<FileSystem> memory = memory_files(std::move(files));
  core::LoadedModel loaded = load_from(memory, paths.size() == 1 ? paths.front() : ".", options);
  // The model holds on to its assets. The rest has served, and would double its memory.
  for (const std::string& path : paths) {
    if (memory->kind(path) == FileSystem::Kind::kFile) memory->remove(path);
  }
  return Handles::wrap(std::move(loaded));
} catch (const std::exception&) {
  throw current_error({});
}

Graph Graph::load(const std::string& path) try {
  return Handles::wrap(core::open_model({.path = path, .initialize = false}).graph);
} catch (const std::exception&) {
  throw current_error({});
}

Graph Graph::parse(std::string_view bytes) try {
  // A frozen graph is mostly weights, so it is decoded where it lies.
  if (core::binary_format(bytes) == core::ModelFormat::kGraphDef) {
    try {
      return Handles::wrap(std::make_shared<core::Graph>(core::decode_graph_def(bytes)));
    } catch (const std::exception&) {
      throw current_error("the GraphDef cannot be read");
    }
  }
  const std::string name = "<bytes>";
  const std::shared_ptr<FileSystem> files = memory_files();
  files->write(name, {&bytes, 1});
  return Handles::wrap(core::open_model({.path = name, .files = files, .initialize = false}).graph);
} catch (const std::exception&) {
  throw current_error({});
}

}  // namespace tenon
