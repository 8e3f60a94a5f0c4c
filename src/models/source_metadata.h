// What a loaded model's session remembers of its files, so that it can be written again.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "codecs/checkpoint_v2.h"
#include "models/restore_plan.h"
#include "models/saved_model_extras.h"
#include "models/write.h"
#include "protos/meta_graph.h"

namespace tenon::core {

/// Keras 2 rebuilds a model's layers from this file of a SavedModel.
inline constexpr const char* kKerasMetadata = "keras_metadata.pb";

/// Where a model's checkpoint has its variables and its mutable tables.
struct StoredPlaces {
  std::vector<Binding> variables = {};
  std::vector<TableBinding> tables = {};
};

struct SourceMetadata : Object {
  static constexpr std::string_view kKind = "model's source metadata";
  std::string_view kind() const override { return kKind; }

  ModelFormat format = ModelFormat::kGraphDef;
  /// The session's graph starts with this many nodes from the file.
  NodeId node_count = 0;
  /// Without a graph or a session.
  ModelContents contents;
  Saver saver;
  /// Set for a merged model, which has no saver to say them.
  std::optional<StoredPlaces> places;
  /// As `MetaGraph::rest`.
  std::string rest;
  /// What the saver restores besides variables, such as TensorFlow 2's graph of objects. Nothing if
  /// some of it could not be read.
  std::optional<std::vector<SavedTensor>> other_state = std::vector<SavedTensor>();
  /// Null if the model has none.
  std::unique_ptr<File> keras_metadata;
  /// Set for a SavedModel that was loaded to be run.
  std::optional<SavedModelExtras> extras;
  /// The real path of the index that the variables were restored from, or empty.
  std::string checkpoint_index;
};

void attach_source_metadata(Session& session, std::shared_ptr<SourceMetadata> source);
/// Null if there is no session, or if it was not loaded with a model.
const SourceMetadata* source_metadata_of(Session* session);

/// Empty if the session was not loaded with a model.
StoredPlaces stored_places(Session& session);

/// `SourceMetadata::other_state`, for a graph that is restored by `plan`.
std::optional<std::vector<SavedTensor>> read_other_state(const Graph& graph,
                                                         const RestorePlan& plan,
                                                         const FileSystem& files,
                                                         const std::string& prefix);

}  // namespace tenon::core
