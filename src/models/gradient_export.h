// Making TensorFlow apply the custom gradients that were built in Tenon. It can do so only in a
// SavedModel that has an object graph, where it runs a function for each signature.
#pragma once

#include <optional>
#include <span>

#include "codecs/checkpoint_v2.h"
#include "protos/meta_graph.h"
#include "protos/object_graph_writer.h"

namespace tenon::core {

/// If the model has such gradients, registers them, adds a function for each signature, and gives
/// what the object graph must say. The variables get TensorFlow 2's kind of keys, in the checkpoint
/// and in the graph's saver. Gives nothing, and changes nothing, if the model has state other than
/// whole resource variables, or TensorFlow 1's control flow.
std::optional<ModelObjects> expose_custom_gradients(MetaGraph& meta,
                                                    std::span<SavedTensor> checkpoint);

}  // namespace tenon::core
