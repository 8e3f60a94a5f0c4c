// The object graph by which TensorFlow 2 rebuilds a model, in its smallest form: a root that has
// signatures and variables.
#pragma once

#include <string>
#include <vector>

#include "graph/function.h"
#include "protos/signature_def.h"

namespace tenon::core {

/// The key under which a checkpoint has its own view of the objects.
inline constexpr const char* kObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH";

struct ModelObjects {
  struct Variable {
    std::string name;
    std::string checkpoint_key;
    DType dtype;
    Shape shape;
    bool is_trainable;
  };
  /// A signature, with the function that computes it. That takes the inputs and then the handles of
  /// `captures`, and gives the outputs. Inputs and outputs are sorted by key.
  struct Served {
    std::string key;
    Signature signature;
    std::string function;
    /// Positions in `variables`.
    std::vector<size_t> captures;
  };

  std::vector<Variable> variables;
  std::vector<Served> signatures;
  /// The functions that are registered as gradients.
  FunctionLibrary gradients;
};

/// A SavedObjectGraph, for the MetaGraphDef.
std::string encode_object_graph(const ModelObjects& objects);
/// A TrackableObjectGraph, for the checkpoint.
std::string encode_checkpoint_objects(const ModelObjects& objects);

}  // namespace tenon::core
