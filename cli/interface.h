// A model's inputs and outputs, under the names that the command line uses.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "arguments.h"
#include "models/signature_runner.h"

namespace tenon::cli {

core::ModelRequest model_request(const ModelOptions& options);

/// "SavedModel", "MetaGraph" or "GraphDef".
const char* format_name(core::ModelFormat format);

std::vector<std::string> signature_keys(const core::LoadedModel& model);

/// An input or an output.
struct Endpoint {
  /// A signature's key, or a tensor's name.
  std::string name;
  core::Output tensor;
  DType dtype = DType::kInvalid;
  /// As it is declared.
  Shape shape = Shape::unknown();
  /// Null for a tensor that is not in the signature.
  const core::SignatureEntry* entry = nullptr;
  /// For an input, whether the graph has a value of its own.
  bool is_optional = false;
};

std::vector<std::string> names_of(std::span<const Endpoint> endpoints);
std::vector<core::Output> tensors_of(std::span<const Endpoint> endpoints);
std::vector<core::NodeId> nodes_of(std::span<const Endpoint> endpoints);

/// What a command needs to know about the names that a `SignatureRunner` resolves.
class Interface {
 public:
  /// With no `signature_key`, uses the model's default signature if it has one.
  Interface(const core::LoadedModel& model, const std::string& signature_key);

  const core::Graph& graph() const { return *model_.graph; }
  /// Empty if no signature is in use.
  const std::string& signature_key() const { return runner_.key(); }
  const core::SignatureRunner& runner() const { return runner_; }

  bool has_input(std::string_view name) const { return runner_.has_input(name); }
  /// These throw, with suggestions, for a name that is not known.
  Endpoint input(const std::string& name) const;
  Endpoint output(const std::string& name) const;
  /// Whether `name` is an op that has no outputs, and so can only be run for its effect.
  bool is_target(std::string_view name) const;

  /// The signature's outputs, or else the graph's likely ones.
  std::vector<Endpoint> default_outputs() const;
  /// The same, for a command that needs some. Throws if there are none.
  std::vector<Endpoint> required_outputs() const;
  /// The signature's inputs and the placeholders that `roots` depend on, beyond those `given`. With
  /// no signature, the tensors that come out of queues and iterators count too.
  std::vector<Endpoint> open_inputs(const std::vector<core::NodeId>& roots,
                                    std::span<const Endpoint> given) const;
  /// Of `inputs`, those that have no default.
  std::vector<Endpoint> without_defaults(std::vector<Endpoint> inputs) const;

 private:
  Endpoint endpoint(const std::string& tensor_name) const;
  Endpoint endpoint(const core::SignatureEntry& entry) const;
  Endpoint endpoint(core::Output tensor) const;
  void require_chosen_signature() const;

  const core::LoadedModel& model_;
  core::SignatureRunner runner_;
};

}  // namespace tenon::cli
