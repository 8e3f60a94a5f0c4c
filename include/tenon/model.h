#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/session.h"

namespace tenon {

/// An input or output of a signature.
struct TensorInfo {
  /// Its name in the graph, as `Session::run` takes it.
  std::string tensor;
  DType dtype = DType::kInvalid;
  Shape shape = Shape::unknown();
};

/// One way to call a model. A sparse or ragged entry `x` appears as its components: `x.values` with
/// `x.indices` and `x.dense_shape`, or with `x.row_splits_0` and so on.
struct Signature {
  std::map<std::string, TensorInfo> inputs;
  std::map<std::string, TensorInfo> outputs;
};

/// Values by name.
using ValueMap = std::map<std::string, Value>;

struct ModelOptions {
  /// Which graph of a SavedModel. If unset: the only one, else the one tagged exactly "serve".
  std::optional<std::vector<std::string>> tags = {};
  /// A checkpoint's prefix, one of its files, or its folder. If empty: a SavedModel's own, or the
  /// one beside a .meta file. For a Keras model, a file of weights.
  std::string checkpoint = {};
  SessionOptions session = {};
  /// Stops the ops that loading runs, such as those that fill tables.
  RunOptions init = {};
  /// Leaves a checkpoint's large tensors in its files, mapped into memory, so that processes share
  /// them and only the rows that are looked up are loaded. The files must then never be changed in
  /// place while the model lives: that would change its results or kill the process.
  bool map_weights = false;
};

/// A model with its variables restored and its tables filled. It reads only its own checkpoint and
/// assets, and writes nothing. Copies are cheap and share it, and any number of threads may run it
/// at once. Every failure is an `Error`.
class Model {
 public:
  /// A SavedModel, a MetaGraph or a GraphDef, binary or text, or a Keras model. It may be inside a
  /// zip or tar archive.
  static Model load(const std::string& path, const ModelOptions& options = {});
  /// As `load`, from the contents of a model's files by their relative paths, such as
  /// "saved_model.pb" and "variables/variables.index".
  static Model from_memory(std::map<std::string, std::string> files,
                           const ModelOptions& options = {});

  /// By key. A GraphDef has none: run it through `session`.
  const std::map<std::string, Signature>& signatures() const;

  /// Runs the only signature, or "serving_default", and returns all its outputs by key.
  TensorMap run(const TensorMap& inputs, const RunOptions& options = {}) const;
  TensorMap run(std::string_view signature, const TensorMap& inputs,
                const RunOptions& options = {}) const;

  /// As `run`, but adds the signature's computation to `graph`, to build on or to train. It takes
  /// values of that graph, and shares the model's variables. For an input that is left out, it
  /// reads the signature's own tensor. No other thread may use the model meanwhile.
  ///
  /// On eager values it computes at once, and a tape can differentiate the outputs by the inputs.
  ValueMap call(const ValueMap& inputs) const;
  ValueMap call(std::string_view signature, const ValueMap& inputs) const;

  /// As `call` on values of the graph, but gives the output of an inner layer, and adds only what
  /// that needs. `name` is the layer's own, such as "pool", or any longer end of its path.
  Value layer(const std::string& name, const ValueMap& inputs = {},
              std::string_view signature = {}) const;
  /// The same for several layers, which share their computation.
  ValueMap layers(const std::vector<std::string>& names, const ValueMap& inputs = {},
                  std::string_view signature = {}) const;
  /// The whole paths of the layers, each before those that it feeds or holds.
  std::vector<std::string> layer_names(std::string_view signature = {}) const;

  /// For feeding and fetching any tensor of the graph.
  Session session() const;
  Graph graph() const;

 private:
  friend struct Handles;
  struct Impl;

  explicit Model(std::shared_ptr<const Impl> impl);

  std::shared_ptr<const Impl> impl_;
};

}  // namespace tenon
