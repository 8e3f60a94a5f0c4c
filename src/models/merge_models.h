// Making one model of several, with their variables' current values, their tables and their assets.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "models/model.h"

namespace tenon::core {

/// A loaded or built model, and the way to call it.
struct ModelPart {
  std::shared_ptr<Session> session;
  Signature signature;
  /// What errors call it, beside its position. May be empty.
  std::string name = {};
  /// If false, only what the signature and the model's set-up need is kept.
  bool keeps_all_nodes = false;
};

/// An output and an input, by their keys or their tensors' names.
struct Connection {
  std::string output;
  std::string input;
};

/// For each part but the last, the output that feeds each input of the next.
using Joints = std::vector<std::vector<SignatureEntry>>;

/// Pairs those that `connections` name, then those whose keys agree, then those for which dtypes
/// and shapes leave one choice. Throws if an input is left over or does not fit, or if a connection
/// serves no two parts.
Joints find_joints(std::span<const ModelPart> parts, std::span<const Connection> connections);

// A merged model has the one signature "serving_default", and shares no state with its parts.

/// Its keys are those of all the parts, each after "graph_K_".
LoadedModel concatenate_models(std::span<const ModelPart> parts, SessionConfig config);
/// It has the first part's inputs and the last one's outputs.
LoadedModel chain_models(std::span<const ModelPart> parts, const Joints& joints,
                         SessionConfig config);

}  // namespace tenon::core
