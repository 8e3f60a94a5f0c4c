#include "models/signature_runner.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/node_sets.h"
#include "models/signature.h"
#include "tensor/tensors.h"

namespace tenon::core {

Feed CallInput::feed(Tensor value) const {
  const bool is_column =
      entry != nullptr && value.rank() == 1 && entry->shape.rank() == 2 && entry->shape[1] == 1;
  return {tensor, is_column ? value.reshaped({value.size(), 1}) : std::move(value)};
}

CallInput tensor_input(const Graph& graph, std::string_view name) {
  return {.name = name, .tensor = name, .dtype = graph.dtype_of(graph.output_named(name))};
}

SignatureRunner::SignatureRunner(const LoadedModel& model, std::string_view key) : model_(model) {
  static const Signature no_signature;
  signature_ = &no_signature;
  if (key.empty() && default_signature(model) == nullptr) return;
  key_ = choose_signature(model, key);
  signature_ = &model.signatures.at(key_);
  for (const SignatureEntry& output : signature_->outputs) outputs_.push_back(output.tensor);
}

bool SignatureRunner::has_input(std::string_view name) const {
  return match_entry(signature_->inputs, name) != nullptr ||
         node_of(*model_.graph, name) != kNoNode;
}

/// For a name that no entry has. If the graph lacks it too, the error should list the signature's
/// keys, or the signatures if one has yet to be chosen.
bool SignatureRunner::is_for_graph(std::string_view name) const {
  if (model_.signatures.empty() || node_of(*model_.graph, name) != kNoNode) return true;
  choose_signature(model_, key_);
  return false;
}

CallInput SignatureRunner::input(std::string_view name) const {
  const SignatureEntry* entry = match_entry(signature_->inputs, name);
  if (entry == nullptr) {
    if (is_for_graph(name)) return tensor_input(*model_.graph, name);
    entry = &find_input(*signature_, name);
  }
  return {.name = entry->key, .tensor = entry->tensor, .dtype = entry->dtype, .entry = entry};
}

const SignatureEntry* SignatureRunner::output_entry(std::string_view name) const {
  if (const SignatureEntry* entry = match_entry(signature_->outputs, name)) return entry;
  return is_for_graph(name) ? nullptr : &find_output(*signature_, name);
}

std::span<const std::string> SignatureRunner::all_outputs() const {
  if (signature_->outputs.empty()) choose_signature(model_, key_);
  return outputs_;
}

std::vector<Tensor> SignatureRunner::run(const RunRequest& request) const try {
  return model_.session->run(request);
} catch (const Error&) {
  if (key_.empty()) throw;
  throw current_error(describe_call(request.feeds));
}

std::string SignatureRunner::describe_call(std::span<const Feed> feeds) const {
  std::vector<std::string> unfed;
  std::string misfits;
  for (const SignatureEntry& input : signature_->inputs) {
    const auto feed = std::ranges::find(feeds, input.tensor, &Feed::name);
    if (feed == feeds.end()) {
      unfed.push_back(input.key);
    } else if (!fits_input(input, feed->value.dtype(), feed->value.shape())) {
      misfits += fmt::format(", given {} for '{}'", describe(feed->value), input.key);
    }
  }
  return fmt::format("signature '{}'{}{}{}", key_, unfed.empty() ? "" : ", called without ",
                     quoted_list(unfed), misfits);
}

bool fits_input(const SignatureEntry& input, DType dtype, const Shape& shape) {
  Shape declared = input.shape;
  if (declared.rank() > 0) declared.set(0, kUnknown);
  return dtype == input.dtype && compatible(shape, declared);
}

}  // namespace tenon::core
