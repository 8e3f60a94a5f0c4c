#include "interface.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/node_sets.h"
#include "layout.h"
#include "models/endpoints.h"
#include "models/signature.h"

namespace tenon::cli {
namespace {

using core::SignatureEntry;

core::NodeId find_node(const core::Graph& graph, std::string_view name) {
  if (name.starts_with('^')) name.remove_prefix(1);
  return graph.find(core::parse_tensor_name(name).node);
}

}  // namespace

core::ModelRequest model_request(const ModelOptions& options) {
  core::ModelRequest request{.path = options.path, .checkpoint = options.checkpoint};
  if (options.tags) request.tags = split(*options.tags, ',');
  return request;
}

const char* format_name(core::ModelFormat format) {
  switch (format) {
    case core::ModelFormat::kSavedModel: return "SavedModel";
    case core::ModelFormat::kKeras: return "Keras";
    case core::ModelFormat::kMetaGraph: return "MetaGraph";
    default: return "GraphDef";
  }
}

std::vector<std::string> signature_keys(const core::LoadedModel& model) {
  std::vector<std::string> keys;
  for (const auto& [key, signature] : model.signatures) keys.push_back(key);
  return keys;
}

std::vector<std::string> names_of(std::span<const Endpoint> endpoints) {
  std::vector<std::string> names;
  for (const Endpoint& endpoint : endpoints) names.push_back(endpoint.name);
  return names;
}

std::vector<core::Output> tensors_of(std::span<const Endpoint> endpoints) {
  std::vector<core::Output> tensors;
  for (const Endpoint& endpoint : endpoints) tensors.push_back(endpoint.tensor);
  return tensors;
}

std::vector<core::NodeId> nodes_of(std::span<const Endpoint> endpoints) {
  std::vector<core::NodeId> nodes;
  for (const Endpoint& endpoint : endpoints) nodes.push_back(endpoint.tensor.node);
  return nodes;
}

Interface::Interface(const core::LoadedModel& model, const std::string& signature_key)
    : model_(model), runner_(model, signature_key) {}

Endpoint Interface::input(const std::string& name) const {
  if (find_node(graph(), name) == core::kNoNode) require_chosen_signature();
  const SignatureEntry* entry = runner_.input(name).entry;
  return entry != nullptr ? endpoint(*entry) : endpoint(name);
}

Endpoint Interface::output(const std::string& name) const {
  if (find_node(graph(), name) == core::kNoNode) require_chosen_signature();
  const SignatureEntry* entry = runner_.output_entry(name);
  Endpoint found = entry != nullptr ? endpoint(*entry) : endpoint(name);
  found.name = name;
  return found;
}

bool Interface::is_target(std::string_view name) const {
  const core::NodeId id = find_node(graph(), name);
  return core::match_entry(runner_.signature().outputs, name) == nullptr && id != core::kNoNode &&
         (name.starts_with('^') || output_count(graph()[id]) == 0);
}

std::vector<Endpoint> Interface::default_outputs() const {
  require_chosen_signature();
  std::vector<Endpoint> outputs;
  for (const SignatureEntry& entry : runner_.signature().outputs)
    outputs.push_back(endpoint(entry));
  if (signature_key().empty()) {
    for (const core::Output tensor : likely_outputs(graph())) outputs.push_back(endpoint(tensor));
  }
  return outputs;
}

std::vector<Endpoint> Interface::required_outputs() const {
  std::vector<Endpoint> outputs = default_outputs();
  require(!outputs.empty(), "the model has no evident outputs; name one with --output");
  return outputs;
}

std::vector<Endpoint> Interface::open_inputs(const std::vector<core::NodeId>& roots,
                                             std::span<const Endpoint> given) const {
  std::vector<Endpoint> open;
  for (const SignatureEntry& entry : runner_.signature().inputs) open.push_back(endpoint(entry));
  std::vector<core::Output> cut = tensors_of(open);
  for (const Endpoint& input : given) cut.push_back(input.tensor);

  const std::vector<bool> needed = ancestors(graph(), roots, cut);
  std::erase_if(open, [&](const Endpoint& input) {
    return !needed[input.tensor.node] ||
           std::ranges::find(given, input.tensor, &Endpoint::tensor) != given.end();
  });
  const auto find_others = signature_key().empty() ? core::open_inputs : core::open_placeholders;
  for (const core::OpenInput& input : find_others(graph(), roots, cut)) {
    Endpoint& added = open.emplace_back(endpoint(input.tensor));
    added.shape = input.shape;
    added.is_optional = input.is_optional;
  }
  return open;
}

std::vector<Endpoint> Interface::without_defaults(std::vector<Endpoint> inputs) const {
  std::erase_if(inputs, [](const Endpoint& input) { return input.is_optional; });
  return inputs;
}

Endpoint Interface::endpoint(const std::string& tensor_name) const {
  Endpoint found = endpoint(graph().output_named(tensor_name));
  found.name = tensor_name;
  return found;
}

Endpoint Interface::endpoint(const SignatureEntry& entry) const try {
  Endpoint found = endpoint(entry.tensor);
  found.name = entry.key;
  found.entry = &entry;
  if (found.dtype == DType::kInvalid) found.dtype = entry.dtype;
  if (!found.shape.has_rank()) found.shape = entry.shape;
  return found;
} catch (...) {
  throw current_error(fmt::format("'{}' of the signature '{}'", entry.key, signature_key()));
}

Endpoint Interface::endpoint(core::Output tensor) const {
  const core::Node& node = graph()[tensor.node];
  return {.name = output_count(node) == 1 ? node.name : graph().name_of(tensor),
          .tensor = tensor,
          .dtype = graph().dtype_of(tensor),
          .shape = core::reads_pipeline(node) ? core::pipeline_shape(graph(), tensor)
                                              : core::declared_shape(node),
          .is_optional = has_default(node)};
}

void Interface::require_chosen_signature() const {
  if (!signature_key().empty() || model_.signatures.empty()) return;
  fail("choose one of the signatures {} with --signature", quoted_list(signature_keys(model_)));
}

}  // namespace tenon::cli
