// A Keras model's layers and the calls between them, in one form for every version of Keras.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "keras/config.h"
#include "tenon/value.h"

namespace tenon::keras {

struct LayerKind;

/// What passes from layer to layer.
struct KerasTensor {
  Value value;
  /// Not valid if there is none.
  Value mask = {};
  /// With mixed precision Tenon computes in float32, and this is the dtype that Keras would have.
  DType narrow_dtype = DType::kInvalid;
  /// If the value is a tensor's shape, as much as is known of it.
  Shape sizes = Shape::unknown();
};

/// One output of one call of one of a model's layers.
struct Reference {
  size_t layer;
  size_t call;
  size_t output;
};

/// An argument of a call: plain JSON, a tensor, or a list or dictionary that holds a tensor.
struct Argument {
  const Json* literal = nullptr;
  std::optional<Reference> source = {};
  /// Set from `source` once that has been built.
  KerasTensor tensor = {};
  std::vector<Argument> items = {};
  /// For a dictionary, the items' keys, which are sorted.
  std::vector<std::string> keys = {};
};

/// By the names of the parameters.
using Arguments = std::map<std::string, Argument, std::less<>>;

/// A weight that a layer asked for when it was built.
struct LayerWeight {
  enum class Role : uint8_t {
    kTrainable,
    kFixed,
    /// Stored, but of no use at inference. It has no variable.
    kUnused,
    /// A part's weight, which Keras 3's layout has again for this layer. It has no variable.
    kRepeated,
    /// A stateful layer's state, which is zeros unless the file has it.
    kState,
    /// Stored under its name, not its position.
    kNamed,
  };

  /// Such as "kernel", or "cell/kernel" if Keras keeps it in a part of the layer.
  std::string name;
  Shape shape;
  Role role = Role::kTrainable;
  Value value = {};
  /// For the bias of a cell that cuDNN may have trained, the number of gates.
  int cudnn_gates = 0;

  bool has_variable() const { return role != Role::kUnused && role != Role::kRepeated; }
};

struct Layer;

/// A layer inside another.
struct Part {
  /// Where Keras 3's weights file has it, such as "forward_layer". In a list it is such as
  /// "layers/dense", before the layers of each class are numbered.
  std::string key;
  std::shared_ptr<Layer> layer;
  /// In a functional model, each call of it.
  std::vector<Arguments> calls = {};
};

struct Layer {
  std::string class_name;
  std::string name;
  /// The start of its nodes' names, such as "encoder/dense".
  std::string scope;
  const Json* config = nullptr;
  const LayerKind* kind = nullptr;
  bool is_operation = false;
  /// Its own flag, and whether it or any layer around it has that off.
  bool is_trainable = true;
  bool is_frozen = false;
  std::vector<Part> parts = {};
  /// For a functional model.
  std::vector<Reference> inputs = {};
  std::vector<Reference> outputs = {};
  std::vector<std::string> input_keys = {};
  /// How many calls of layers one call of it makes.
  int64_t call_count = 1;

  // Filled when it is first built, and shared by all its calls.
  std::vector<LayerWeight> weights = {};
  Value table = {};

  bool is_functional() const { return class_name == "Functional" || class_name == "Model"; }
};

/// The result points into `config`. Throws with a list of all that Tenon cannot run in it.
std::shared_ptr<Layer> parse_architecture(const Json& config, const Version& version);

/// False for a serialised class or function of the user's, which may have a built-in one's name.
bool is_from_keras(const Json& entry);

/// With an underscore for each character that TensorFlow does not allow in a node's name.
std::string node_name_for(std::string name);

}  // namespace tenon::keras
