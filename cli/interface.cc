#include "interface.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "endpoints.h"
#include "layout.h"

namespace tenon::cli {
namespace {

using core::SignatureEntry;

const SignatureEntry* find_entry(std::span<const SignatureEntry> entries, std::string_view key) {
  const auto found = std::ranges::find(entries, key, &SignatureEntry::key);
  return found == entries.end() ? nullptr : &*found;
}

core::NodeId find_node(const core::Graph& graph, std::string_view name) {
  if (name.starts_with('^')) name.remove_prefix(1);
  return graph.find(core::parse_tensor_name(name).node);
}

std::string choose_signature(const core::LoadedModel& model, const std::string& key) {
  if (key.empty()) {
    if (model.signatures.size() == 1) return model.signatures.begin()->first;
    return model.signatures.contains("serving_default") ? "serving_default" : "";
  }
  if (model.signatures.contains(key)) return key;
  const std::vector<std::string> keys = signature_keys(model);
  fail(Code::kNotFound, "the model has no signature '{}'; it has {}", key,
       keys.empty() ? "none" : quoted_list(keys));
}

}  // namespace

core::ModelRequest model_request(const ModelOptions& options) {
  core::ModelRequest request{.path = options.path, .checkpoint = options.checkpoint};
  if (options.tags) request.tags = split(*options.tags, ',');
  return request;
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

Interface::Interface(const core::LoadedModel& model, const std::string& signature_key)
    : model_(model), signature_key_(choose_signature(model, signature_key)) {
  if (!signature_key_.empty()) signature_ = model.signatures.at(signature_key_);
}

bool Interface::has_input(std::string_view name) const {
  return find_entry(signature_.inputs, name) != nullptr ||
         find_node(graph(), name) != core::kNoNode;
}

Endpoint Interface::input(const std::string& name) const {
  return find(name, signature_.inputs, "input");
}

Endpoint Interface::output(const std::string& name) const {
  return find(name, signature_.outputs, "output");
}

bool Interface::is_target(std::string_view name) const {
  const core::NodeId id = find_node(graph(), name);
  return find_entry(signature_.outputs, name) == nullptr && id != core::kNoNode &&
         (name.starts_with('^') || output_count(graph()[id]) == 0);
}

std::vector<Endpoint> Interface::default_outputs() const {
  require_chosen_signature();
  std::vector<Endpoint> outputs;
  for (const SignatureEntry& entry : signature_.outputs) outputs.push_back(endpoint(entry));
  if (signature_key_.empty()) {
    for (const core::Output tensor : likely_outputs(graph())) outputs.push_back(endpoint(tensor));
  }
  return outputs;
}

std::vector<Endpoint> Interface::open_inputs(std::vector<core::NodeId> roots,
                                             std::span<const Endpoint> given) const {
  std::vector<Endpoint> open;
  for (const SignatureEntry& entry : signature_.inputs) open.push_back(endpoint(entry));
  std::vector<core::Output> cut;
  for (const Endpoint& input : open) cut.push_back(input.tensor);
  for (const Endpoint& input : given) cut.push_back(input.tensor);

  std::vector<bool> needed = needed_nodes(graph(), std::move(roots), cut);
  std::erase_if(open, [&](const Endpoint& input) {
    return !needed[input.tensor.node] ||
           std::ranges::find(given, input.tensor, &Endpoint::tensor) != given.end();
  });
  for (const core::Output tensor : cut) needed[tensor.node] = false;
  for (core::NodeId id = 0; id < graph().size(); ++id) {
    const core::Node& node = graph()[id];
    if (needed[id] && (core::is_placeholder(node) || has_default(node))) {
      open.push_back(endpoint({.node = id}));
    }
  }
  return open;
}

Endpoint Interface::find(const std::string& name, Entries entries, std::string_view role) const {
  if (const SignatureEntry* entry = find_entry(entries, name)) return endpoint(*entry);
  if (find_node(graph(), name) == core::kNoNode && !model_.signatures.empty()) {
    require_chosen_signature();
    std::vector<std::string> candidates;
    for (const SignatureEntry& entry : entries) candidates.push_back(entry.key);
    const std::string keys = entries.empty() ? "none" : quoted_list(candidates);
    std::string near = suggest(name, candidates);
    for (const core::Node& node : graph()) candidates.push_back(node.name);
    if (near.empty()) near = suggest(core::parse_tensor_name(name).node, candidates);
    fail(Code::kNotFound, "the model has no {} '{}' (the signature '{}' has {}){}", role, name,
         signature_key_, keys, near);
  }
  Endpoint found = endpoint(graph().output_named(name));
  found.name = name;
  return found;
}

Endpoint Interface::endpoint(const SignatureEntry& entry) const try {
  Endpoint found = endpoint(graph().output_named(entry.tensor));
  found.name = entry.key;
  if (found.dtype == DType::kInvalid) found.dtype = entry.dtype;
  if (!found.shape.has_rank()) found.shape = entry.shape;
  return found;
} catch (...) {
  throw current_error(fmt::format("'{}' of the signature '{}'", entry.key, signature_key_));
}

Endpoint Interface::endpoint(core::Output tensor) const {
  const core::Node& node = graph()[tensor.node];
  return {.name = output_count(node) == 1 ? node.name : graph().name_of(tensor),
          .tensor = tensor,
          .dtype = graph().dtype_of(tensor),
          .shape = core::declared_shape(node)};
}

void Interface::require_chosen_signature() const {
  if (!signature_key_.empty() || model_.signatures.empty()) return;
  fail("choose one of the signatures {} with --signature", quoted_list(signature_keys(model_)));
}

}  // namespace tenon::cli
