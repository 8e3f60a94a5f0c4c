// Opening a model in one of TensorFlow's own formats. readers/open_model.h adds the others.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "protos/signature_def.h"
#include "runtime/session.h"

namespace tenon::core {

/// A Keras model is only read. Once loaded, it is written and merged as a SavedModel is.
enum class ModelFormat { kGraphDef, kMetaGraph, kSavedModel, kKeras };

/// Whether loading restores the variables and fills the tables, with no other file or step.
inline bool is_self_contained(ModelFormat format) {
  return format == ModelFormat::kSavedModel || format == ModelFormat::kKeras;
}

struct ModelRequest {
  /// A file or a folder. Its format is told from its content.
  std::string path;
  /// A checkpoint's prefix, one of its files, or its folder.
  std::string checkpoint = {};
  /// Which MetaGraph of a SavedModel. If unset: the only one, else the one tagged exactly "serve".
  std::optional<std::vector<std::string>> tags = {};
  /// Where those paths lead. If null, the disk.
  std::shared_ptr<FileSystem> files = {};
  /// If false, no variable is restored and no init op is run, which is enough for inspecting.
  bool initialize = true;
  /// See `ModelOptions::map_weights`.
  bool map_weights = false;
  /// If its `files` are null, the model may read its own assets and nothing else.
  SessionConfig session = {};
};

/// A graph, and a session that is ready to run it.
struct LoadedModel {
  ModelFormat format = ModelFormat::kGraphDef;
  bool is_text = false;
  /// The file or folder that was read, such as the newest version in a folder of versions.
  std::string path;
  std::vector<std::string> tags;
  std::vector<std::vector<std::string>> tag_sets;
  /// Without those that only serve loading, such as the init op's.
  std::map<std::string, Signature> signatures;
  std::shared_ptr<Graph> graph;
  std::shared_ptr<Session> session;
};

/// An error names the file, the cause and, where there is one, the next step.
LoadedModel load_model(const ModelRequest& request);

}  // namespace tenon::core
