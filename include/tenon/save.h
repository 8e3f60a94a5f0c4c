// Writing graphs and variables in TensorFlow's formats. Saving changes neither graph nor session.
// Every failure is an `Error`, and leaves the old files whole.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tenon/function.h"
#include "tenon/model.h"
#include "tenon/train.h"

namespace tenon {

/// Writes a GraphDef, as text if `path` ends in ".pbtxt" or ".txt". Variables' values are not part
/// of it.
void save_graph(const Graph& graph, const std::string& path);

struct MetaGraphOptions {
  /// Values that a reader finds by key, as with `tf.compat.v1.get_collection`.
  std::map<std::string, std::vector<Value>> collections = {};
  /// A session of the graph. Its variables go into a checkpoint whose prefix is the path without
  /// its ending.
  std::optional<Session> session = {};
};

/// Writes a MetaGraph with a saver and the collection of variables, as text if `path` ends in
/// ".pbtxt" or ".txt". `Model::load` finds the checkpoint by itself if `path` ends in ".meta".
void save_meta_graph(const Graph& graph, const std::string& path,
                     const MetaGraphOptions& options = {});

/// Writes every variable that has a value to a V2 checkpoint, under its name or under the key that
/// a loaded model has for it. The checkpoint also records how far each seeded random op has drawn.
void save_checkpoint(const Session& session, const std::string& prefix);

/// Restores variables, a model's mutable tables and seeded random ops from a checkpoint, named by
/// its prefix, a file or its folder. Those that it lacks stay as they are. If it has none of them,
/// or one does not fit, nothing changes and this throws.
void restore_checkpoint(const Session& session, const std::string& path);

/// Writes eager variables under these keys, and how far their context's seeded random ops have
/// drawn.
void save_checkpoint(const ValueMap& variables, const std::string& prefix);

/// The reverse. If the checkpoint lacks one of the keys, or a value does not fit its variable,
/// nothing changes and this throws.
void restore_checkpoint(const ValueMap& variables, const std::string& path);

/// The same two, with what the optimiser remembers of the trainable variables and how many steps
/// it has taken. It need not have taken any before it is restored.
void save_checkpoint(const ValueMap& variables, const std::string& prefix, Optimizer optimizer);
void restore_checkpoint(const ValueMap& variables, const std::string& path, Optimizer optimizer);

/// The tensors of a signature, by key.
struct SignatureValues {
  std::map<std::string, Value> inputs = {};
  std::map<std::string, Value> outputs = {};
};

struct SavedModelOptions {
  /// By key. Loaders look for "serving_default" first. If empty, those of the loaded model.
  std::map<std::string, SignatureValues> signatures = {};
  /// If empty, those of the loaded model, or else "serve".
  std::vector<std::string> tags = {};
  /// Effects that a loader runs once, such as filling a table.
  std::vector<Value> setup = {};
  /// String constants that each hold the path of a file. The file is copied into the model, and
  /// `setup` sees the path of the copy.
  std::vector<Value> assets = {};
};

/// Writes a SavedModel with the variables' current values. Nodes and variables that were built but
/// that no signature needs, such as an optimiser's, are left out. A loaded model keeps its assets
/// and its set-up. `folder` must be new, empty or a SavedModel, which may be the one that was
/// loaded.
void save_model(const Session& session, const std::string& folder,
                const SavedModelOptions& options);
void save_model(const Model& model, const std::string& folder,
                const SavedModelOptions& options = {});

/// A function that was traced over eager variables, as a signature.
struct SavedFunction {
  Function function;
  /// A key for each argument. If empty, the arguments' names.
  std::vector<std::string> inputs = {};
  /// A key for each result. If empty, "output_0" and so on.
  std::vector<std::string> outputs = {};
};

/// Writes a SavedModel whose "serving_default" calls the function. It holds the current values of
/// the variables that the function uses.
void save_function(const SavedFunction& function, const std::string& folder);
/// The same for several signatures, by key. A variable that two of them use is saved once.
void save_functions(const std::map<std::string, SavedFunction>& functions,
                    const std::string& folder);

}  // namespace tenon
