// Writing a model in any format that Tenon reads.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "models/model.h"

namespace tenon::core {

/// A file that goes into a SavedModel's assets folder. Loaders feed the copy's path to `tensor`.
struct AssetFile {
  std::string tensor;
  /// Its name in the assets folder.
  std::string filename;
  /// Where it is now. If `files` is null, nothing is copied.
  std::shared_ptr<const FileSystem> files = {};
  std::string path = {};
};

/// Copies the asset, which may be a folder, to the path `to` of `files`.
void copy_asset(const AssetFile& asset, FileSystem& files, const std::string& to);

/// What to write. Nodes and tensors are given by name, so `graph` may be replaced by a rewritten
/// one: collections, assets and init ops then lose the entries whose nodes are gone.
struct ModelContents {
  std::shared_ptr<const Graph> graph;
  /// Holds the variables' values, and may be null. It need not be a session of `graph`: variables
  /// are matched by `variable_key`. A loaded model's session also remembers the rest of its file,
  /// such as its saver, which is written again as far as it still fits.
  std::shared_ptr<Session> session = {};
  /// A SavedModel without any is tagged "serve", unless it was loaded as one without any.
  std::vector<std::string> tags = {};
  std::map<std::string, Signature> signatures = {};
  /// The collections that list nodes or tensors.
  std::map<std::string, std::vector<std::string>> collections = {};
  std::vector<AssetFile> assets = {};
  /// What a SavedModel runs once its variables are restored.
  std::vector<std::string> init_ops = {};
  /// Write only the nodes that the fields above need. A loaded model whose graph, signatures and
  /// init ops are still its own keeps all the nodes of its file.
  bool prune = false;
  /// Whether a SavedModel also gets the graphs with other tags that the loaded one had.
  bool keeps_other_graphs = true;
  /// With `prune`, a loaded model keeps the nodes of its file whatever its signatures are.
  bool keeps_file_nodes = false;
};

/// Everything that it takes to write the model again.
ModelContents contents_of(const LoadedModel& model);
/// The same for the model that `session` was loaded with, or else only the graph and the session.
ModelContents contents_of(std::shared_ptr<const Graph> graph, std::shared_ptr<Session> session);

struct WriteRequest {
  /// A file, or a SavedModel's folder.
  std::string path;
  ModelFormat format = ModelFormat::kGraphDef;
  /// Not for a SavedModel.
  bool is_text = false;
};

/// A GraphDef holds the graph alone. A MetaGraph always has a saver, and if any variable has a
/// value, a checkpoint whose prefix is the path without its ending.
///
/// A failure leaves the old files whole, and a folder that is not a SavedModel is never replaced.
/// Nodes that have faults or internal ops are refused.
void write_model(const ModelContents& contents, const WriteRequest& request);

/// The files, by relative path, from which the model loads again as it is now: a SavedModel if it
/// was one, and else a MetaGraph, since loading that runs nothing.
std::map<std::string, std::string> pack_model(const LoadedModel& model);

}  // namespace tenon::core
