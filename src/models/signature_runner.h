// Calling a model by the names that people give. Every front end calls signatures through this.
//
//     const SignatureRunner runner(model, "serving_default");
//     const Feed feeds[] = {runner.input("image").feed(pixels)};
//     std::vector<Tensor> outputs = runner.run({.feeds = feeds, .fetches = runner.all_outputs()});
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/model.h"

namespace tenon::core {

/// What an input's name stands for. It borrows from the model, or from the name that was asked for.
struct CallInput {
  /// For messages: the signature's key, or else the tensor's name.
  std::string_view name;
  std::string_view tensor;
  /// What a front end should convert its value to. `kInvalid` if the model does not say.
  DType dtype = DType::kInvalid;
  /// Null for a tensor that is not among the signature's inputs.
  const SignatureEntry* entry = nullptr;

  /// A vector that is given for a signature's input of the shape [?,1] is taken as a column.
  Feed feed(Tensor value) const;
};

/// A tensor of the graph as an input. Throws, with suggestions, if there is none of this name.
CallInput tensor_input(const Graph& graph, std::string_view name);

/// One signature of a model, which must outlive it. Any number of threads may use it at once.
///
/// A name is looked for among the signature's keys, then among their tensors, and then in the whole
/// graph. An empty name is the only input or output. An unknown name throws, with the choices.
class SignatureRunner {
 public:
  /// An empty `key` is the default signature. If the model has none, only tensors' names work.
  SignatureRunner(const LoadedModel& model, std::string_view key);

  /// Empty if there is no signature.
  const std::string& key() const { return key_; }
  /// Has no entries if there is no signature.
  const Signature& signature() const { return *signature_; }

  bool has_input(std::string_view name) const;
  CallInput input(std::string_view name) const;
  /// Null if the name is for the graph to resolve.
  const SignatureEntry* output_entry(std::string_view name) const;
  /// The tensors of the signature's outputs, in its order. Throws if there is no signature.
  std::span<const std::string> all_outputs() const;

  /// Runs the session, which knows only tensors' names. Its error is preceded by the signature's
  /// key, and the keys of the inputs that were left out or do not fit. Where two keys stand for one
  /// tensor, either may be given, or both with the same value.
  std::vector<Tensor> run(const RunRequest& request) const;

 private:
  bool is_for_graph(std::string_view name) const;
  std::string describe_call(std::span<const Feed> feeds) const;

  const LoadedModel& model_;
  std::string key_;
  const Signature* signature_;
  std::vector<std::string> outputs_;
  bool shares_inputs_ = false;
};

/// Whether a value may be given for `input`. As in a run, the first dimension is free.
bool fits_input(const SignatureEntry& input, DType dtype, const Shape& shape);

}  // namespace tenon::core
