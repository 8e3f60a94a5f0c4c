#include "serve/versions/servable.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/interruption.h"
#include "codecs/tensor_proto.h"
#include "codecs/wire.h"
#include "graph/function.h"
#include "graph/node_sets.h"
#include "graph/op.h"
#include "models/endpoints.h"
#include "models/source_metadata.h"
#include "protos/meta_graph_fields.h"
#include "serve/versions/status.h"

namespace tenon::serve {
namespace {

namespace definition_field {
enum : uint32_t { kMethod = 3, kDefault = 4 };
}

bool writes_lasting_state(const core::Node& node) {
  if (node.def == nullptr || node.def->effect != core::Effect::kWrite) return false;
  // These resources are made by a run, and end with it.
  if (node.op.starts_with("TensorArray") || node.op.starts_with("Stack")) return false;
  return std::ranges::any_of(node.def->signature().inputs, [](const core::ArgSchema& input) {
    return input.is_ref || input.dtype == DType::kResource;
  });
}

bool may_change_state(const core::Graph& graph, const core::Signature& signature) try {
  std::vector<core::NodeId> roots;
  for (const core::SignatureEntry& output : signature.outputs) {
    roots.push_back(core::node_of(graph, output.tensor));
  }
  const std::vector<bool> is_needed = core::ancestors(graph, std::move(roots));
  std::vector<core::Node> nodes;
  for (core::NodeId id = 0; id < graph.size(); ++id) {
    if (is_needed[id]) nodes.push_back(graph[id]);
  }
  for (const auto& [name, function] : core::functions_used(nodes, graph.functions)) {
    if (std::ranges::any_of(function->body().nodes, writes_lasting_state)) return true;
  }
  return std::ranges::any_of(nodes, writes_lasting_state);
} catch (const Error&) {
  return true;  // A damaged function is reported by the run that needs it.
}

std::vector<core::Feed> blank_feeds(const ServedSignature& signature, int64_t size) {
  std::vector<core::Feed> feeds;
  for (const core::SignatureEntry* input : signature.distinct_inputs()) {
    feeds.push_back({input->tensor, blank_input(*input, size)});
  }
  return feeds;
}

}  // namespace

ServedSignature::ServedSignature(const core::LoadedModel& model, const std::string& name,
                                 std::string_view definition)
    : runner(model, name),
      method_name(find_bytes(definition, definition_field::kMethod)),
      changes_state(may_change_state(*model.graph, runner.signature())) {
  for_each_bytes(definition, definition_field::kDefault, [&](std::string_view wire) {
    const MapEntry entry = decode_map_entry(wire);
    defaults.emplace(entry.key, decode_tensor_proto(entry.value));
  });
}

bool ServedSignature::shares_tensor(const core::SignatureEntry& input) const {
  return std::ranges::count(inputs(), input.tensor, &core::SignatureEntry::tensor) > 1;
}

std::vector<const core::SignatureEntry*> ServedSignature::distinct_inputs() const {
  std::set<std::string_view> tensors;
  std::vector<const core::SignatureEntry*> distinct;
  for (const core::SignatureEntry& input : inputs()) {
    if (tensors.insert(input.tensor).second) distinct.push_back(&input);
  }
  return distinct;
}

const core::SignatureEntry* entry_with_key(const std::vector<core::SignatureEntry>& entries,
                                           std::string_view key) {
  const auto found = std::partition_point(entries.begin(), entries.end(),
                                          [&](const auto& entry) { return entry.key < key; });
  return found != entries.end() && found->key == key ? &*found : nullptr;
}

Servable::Servable(std::string name, int64_t version, core::LoadedModel model,
                   std::optional<BatchingParameters> batching)
    : name_(std::move(name)),
      version_(version),
      model_(std::move(model)),
      batching_(std::move(batching)) {
  if (const core::SourceMetadata* source = core::source_metadata_of(model_.session.get())) {
    for_each_bytes(source->rest, core::meta_graph_field::kSignature, [&](std::string_view wire) {
      const MapEntry entry = decode_map_entry(wire);
      definitions_[std::string(entry.key)] = entry.value;
    });
  }
  if (model_.signatures.empty()) {
    model_.signatures.emplace(kDefaultSignature, core::likely_signature(*model_.graph));
  }
  for (const auto& [key, signature] : model_.signatures) {
    std::string& definition = definitions_[key];
    if (definition.empty()) definition = core::encode_signature_def(signature, "");
    signatures_.try_emplace(key, model_, key, definition);
  }
  prepare_runs();
}

const ServedSignature* Servable::find_signature(std::string_view key) const {
  if (key.empty() && signatures_.size() == 1) return &signatures_.begin()->second;
  const auto found = signatures_.find(key.empty() ? kDefaultSignature : key);
  return found != signatures_.end() ? &found->second : nullptr;
}

void Servable::prepare_runs() const {
  size_t unsupported = 0;
  for (const auto& [key, signature] : signatures_) {
    try {
      signature.runner.run({.feeds = blank_feeds(signature, 1),
                            .fetches = signature.runner.all_outputs(),
                            .only_prepares = true});
    } catch (const Error& error) {
      // A missing op has one of these codes. Any other may come from the blank inputs, and is left
      // for a real request to meet.
      if (error.code() != Code::kNotFound && error.code() != Code::kUnimplemented) continue;
      if (key == kDefaultSignature || ++unsupported == signatures_.size()) throw;
    }
  }
}

Tensor blank_input(const core::SignatureEntry& input, int64_t size) {
  Shape shape = input.shape.has_rank() ? input.shape : Shape{1};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == kUnknown) shape.set(axis, axis == 0 ? 1 : size);
  }
  return {input.dtype, std::move(shape)};
}

std::optional<int64_t> rehearse(const ServedSignature& signature) {
  constexpr Seconds kLongestRehearsal{2};
  if (signature.changes_state) return 1;
  // A convolution may need an image that is larger than its filter.
  for (const int64_t size : {1, 32, 224}) {
    try {
      run_within({.timeout = kLongestRehearsal}, [&] {
        signature.runner.run(
            {.feeds = blank_feeds(signature, size), .fetches = signature.runner.all_outputs()});
      });
      return size;
    } catch (const Error& error) {
      if (error.code() == Code::kDeadlineExceeded) return size;
    }
  }
  return std::nullopt;
}

}  // namespace tenon::serve
