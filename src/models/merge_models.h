// Making one model of several, with their variables' current values, their tables and their assets.
#pragma once

#include <map>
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
  /// Those that the merged model offers too, by key.
  std::map<std::string, Signature> own_signatures = {};
};

/// For each part but the last, the output that feeds each input of the next.
using Joints = std::vector<std::vector<SignatureEntry>>;

// A merged model shares no state with its parts. Beside "serving_default" it has each signature
// of part K under "graph_K_" and its key, unless that has an unsupported op or was cut by a joint.

/// Its keys are those of all the parts, each after "graph_K_".
LoadedModel concatenate_models(std::span<const ModelPart> parts, SessionConfig config);
/// It has the first part's inputs and the last one's outputs.
LoadedModel chain_models(std::span<const ModelPart> parts, const Joints& joints,
                         SessionConfig config);
/// All the parts get the same inputs, and each output is the mean of theirs. Every part must list
/// its entries in the first one's order, as `align_signatures` leaves them. The keys are the
/// first's.
LoadedModel average_models(std::span<const ModelPart> parts, SessionConfig config);

}  // namespace tenon::core
