// Building on a loaded model: its signatures and its inner layers as values.
#include <utility>

#include "api/eager_call.h"
#include "api/handles.h"
#include "base/fail.h"
#include "models/layer_index.h"
#include "models/signature.h"
#include "models/signature_runner.h"
#include "tenon/model.h"
#include "tensor/tensors.h"
#include "transforms/extension.h"
#include "transforms/inline.h"
#include "transforms/prune.h"
#include "transforms/splice.h"

namespace tenon {
namespace {

/// A signature, applied to values of the model's graph.
class SignatureCall {
 public:
  SignatureCall(const Model& model, std::string_view key, const ValueMap& inputs)
      : model_(Handles::unwrap(model)),
        signature_(model_.signatures.at(core::choose_signature(model_, key))),
        builder_(Handles::unwrap(model.graph())),
        inputs_(inputs) {
    for (const auto& [name, value] : inputs) {
      const core::SignatureEntry& input = core::find_input(signature_, name);
      require(core::fits_input(input, value.dtype(), value.shape()),
              "the input '{}' must be {}, but was given {}", input.key,
              describe(input.dtype, input.shape), describe(value.dtype(), value.shape()));
    }
  }

  const core::Signature& signature() const { return signature_; }

  /// The nodes from the given inputs to the signature's outputs.
  core::Body body() const {
    const core::Graph& graph = *model_.graph;
    std::vector<core::CutFeed> feeds;
    for (const auto& [name, value] : inputs_) {
      feeds.push_back(
          {graph.output_named(core::find_input(signature_, name).tensor), value.dtype()});
    }
    std::vector<core::Output> fetches;
    for (const core::SignatureEntry& output : signature_.outputs) {
      fetches.push_back(graph.output_named(output.tensor));
    }
    return core::cut(graph, feeds, fetches, {});
  }

  core::Body inlined_body() const {
    return core::prune(core::inline_calls(core::retract_extensions(body()), model_.graph->functions,
                                          core::ControlFlow::kKeep));
  }

  /// Adds a body that takes the inputs to the graph, and gives its results under these keys.
  ValueMap add(core::Body body, const std::vector<std::string>& keys) const {
    std::vector<core::Output> arguments;
    for (const auto& [name, value] : inputs_) arguments.push_back(builder_.output(value));
    const std::vector<core::Output> results =
        core::splice(builder_, std::move(body), arguments, "call");
    ValueMap outputs;
    for (size_t i = 0; i < results.size(); ++i)
      outputs.emplace(keys[i], builder_.value(results[i]));
    return outputs;
  }

 private:
  const core::LoadedModel& model_;
  const core::Signature& signature_;
  core::GraphBuilder& builder_;
  const ValueMap& inputs_;
};

}  // namespace

ValueMap Model::call(const ValueMap& inputs) const { return call("", inputs); }

ValueMap Model::call(std::string_view signature, const ValueMap& inputs) const try {
  const SignatureCall applied(*this, signature, inputs);
  if (const std::optional<Graph> eager = core::eager_context_of(inputs)) {
    return core::call_eagerly(Handles::unwrap(*this), applied.signature(), inputs, *eager);
  }
  std::vector<std::string> keys;
  for (const core::SignatureEntry& output : applied.signature().outputs) keys.push_back(output.key);
  return applied.add(applied.body(), keys);
} catch (const std::exception&) {
  throw current_error({});
}

Value Model::layer(const std::string& name, const ValueMap& inputs,
                   std::string_view signature) const {
  return layers({name}, inputs, signature).at(name);
}

ValueMap Model::layers(const std::vector<std::string>& names, const ValueMap& inputs,
                       std::string_view signature) const try {
  require(!core::eager_context_of(inputs), "a layer's inputs must be values of the model's graph");
  const SignatureCall applied(*this, signature, inputs);
  core::Body body = applied.inlined_body();
  const core::LayerIndex index(body, Handles::unwrap(*this).graph->functions);
  std::vector<core::Output> results;
  results.reserve(names.size());
  for (const std::string& name : names) results.push_back(index.output_of(name));
  body.results = std::move(results);
  body.effects.clear();
  return applied.add(core::prune(std::move(body)), names);
} catch (const std::exception&) {
  throw current_error({});
}

std::vector<std::string> Model::layer_names(std::string_view signature) const try {
  const ValueMap own_inputs;
  const core::Body body = SignatureCall(*this, signature, own_inputs).inlined_body();
  return core::LayerIndex(body, Handles::unwrap(*this).graph->functions).names();
} catch (const std::exception&) {
  throw current_error({});
}

}  // namespace tenon
