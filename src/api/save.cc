#include "tenon/save.h"

#include <algorithm>

#include "api/handles.h"
#include "base/disk.h"
#include "base/fail.h"
#include "base/paths.h"
#include "models/saver.h"
#include "models/write.h"
#include "transforms/prune.h"

namespace tenon {
namespace {

core::WriteRequest file_request(const std::string& path, core::ModelFormat format) {
  return {path, format, path.ends_with(".pbtxt") || path.ends_with(".txt")};
}

/// What the session's model was loaded with. The session is borrowed.
core::ModelContents contents_of(const Session& session) {
  return core::contents_of(Handles::unwrap(session.graph()).shared_graph(),
                           {std::shared_ptr<void>(), &Handles::unwrap(session)});
}

/// Throws if the value belongs to another graph.
std::string name_in(const core::GraphBuilder& builder, const Value& value) {
  builder.output(value);
  return value.name();
}

std::vector<core::SignatureEntry> entries_of(const core::GraphBuilder& builder,
                                             const std::map<std::string, Value>& values) {
  std::vector<core::SignatureEntry> entries;
  for (const auto& [key, value] : values) {
    require(builder.output(value).index != core::kEffect, "'{}' is an effect, not a tensor", key);
    entries.push_back({key, value.name(), value.dtype(), value.shape()});
  }
  return entries;
}

void add_asset(const core::GraphBuilder& builder, const Value& value,
               std::vector<core::AssetFile>& assets) {
  const core::Node& node = builder.graph()[builder.output(value).node];
  require(node.op == "Const" && value.dtype() == DType::kString && value.shape() == Shape::scalar(),
          "the asset '{}' is not a constant that holds one path", node.name);
  const std::string& path = *node.attr<Tensor>("value").data<std::string>();
  std::string filename = base_name(path);
  const auto clashes = [&](const core::AssetFile& other) {
    return other.filename == filename && other.path != path;
  };
  for (int number = 1; std::ranges::any_of(assets, clashes); ++number) {
    filename = fmt::format("{}_{}", number, base_name(path));
  }
  assets.push_back({value.name(), filename, disk(), path});
}

}  // namespace

core::Signature signature_of(const core::GraphBuilder& builder, const SignatureValues& values) {
  core::Signature signature{entries_of(builder, values.inputs),
                            entries_of(builder, values.outputs)};
  require(!values.outputs.empty(), "it has no outputs");
  std::vector<core::CutFeed> feeds;
  for (const auto& [key, value] : values.inputs) {
    feeds.push_back({builder.output(value), value.dtype()});
  }
  std::vector<core::Output> fetches;
  for (const auto& [key, value] : values.outputs) fetches.push_back(builder.output(value));
  for (const core::Node& node : core::cut(builder.graph(), feeds, fetches, {}).nodes) {
    require(!core::is_placeholder(node), "its outputs need '{}', which is not among its inputs",
            node.name);
  }
  return signature;
}

void save_graph(const Graph& graph, const std::string& path) try {
  core::write_model({.graph = nodes_of(graph, "save_graph")},
                    file_request(path, core::ModelFormat::kGraphDef));
} catch (const std::exception&) {
  throw current_error({});
}

void save_meta_graph(const Graph& graph, const std::string& path,
                     const MetaGraphOptions& options) try {
  const core::GraphBuilder& builder = Handles::unwrap(graph);
  core::ModelContents contents{.graph = nodes_of(graph, "save_meta_graph")};
  if (options.session) {
    contents = contents_of(*options.session);
    require(contents.graph == builder.shared_graph(), "the session belongs to another graph");
  }
  for (const auto& [key, values] : options.collections) {
    std::vector<std::string>& names = contents.collections[key];
    names.clear();
    for (const Value& value : values) names.push_back(name_in(builder, value));
  }
  core::write_model(contents, file_request(path, core::ModelFormat::kMetaGraph));
} catch (const std::exception&) {
  throw current_error({});
}

void save_checkpoint(const Session& session, const std::string& prefix) {
  try {
    core::save_session(Handles::unwrap(session), prefix);
  } catch (const std::exception&) {
    throw current_error(fmt::format("cannot save the checkpoint '{}'", prefix));
  }
}

void restore_checkpoint(const Session& session, const std::string& path) try {
  core::restore_session(Handles::unwrap(session), path);
} catch (const std::exception&) {
  throw current_error({});
}

void save_model(const Session& session, const std::string& folder,
                const SavedModelOptions& options) try {
  const core::GraphBuilder& builder = Handles::unwrap(session.graph());
  core::ModelContents contents = contents_of(session);
  contents.prune = true;
  if (!options.tags.empty()) contents.tags = options.tags;
  if (!options.signatures.empty()) {
    contents.signatures.clear();
    contents.collections.clear();
  }
  for (const auto& [key, values] : options.signatures) {
    try {
      contents.signatures[key] = signature_of(builder, values);
    } catch (const Error&) {
      throw current_error(fmt::format("the signature '{}'", key));
    }
  }
  require(!contents.signatures.empty(), "a SavedModel needs a signature, and '{}' was given none",
          folder);
  for (const Value& effect : options.setup) {
    contents.init_ops.push_back(builder.graph()[builder.output(effect).node].name);
  }
  for (const Value& asset : options.assets) add_asset(builder, asset, contents.assets);
  core::write_model(contents, {folder, core::ModelFormat::kSavedModel});
} catch (const std::exception&) {
  throw current_error({});
}

void save_model(const Model& model, const std::string& folder, const SavedModelOptions& options) {
  save_model(model.session(), folder, options);
}

}  // namespace tenon
