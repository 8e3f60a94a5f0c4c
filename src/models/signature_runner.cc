#include "models/signature_runner.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "graph/node_sets.h"
#include "models/signature.h"
#include "tensor/tensors.h"

namespace tenon::core {
namespace {

bool is_same_value(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.size() == 0 || raw_data(a) == raw_data(b)) return true;
  if (a.dtype() == DType::kString) {
    return std::equal(a.data<std::string>(), a.data<std::string>() + a.size(),
                      b.data<std::string>());
  }
  return kPlain.contains(a.dtype()) &&
         std::memcmp(raw_data(a), raw_data(b), a.size() * element_size(a.dtype())) == 0;
}

std::vector<Feed> without_repeats(std::span<const Feed> feeds) {
  std::map<std::string_view, const Tensor*> values;
  std::vector<Feed> distinct;
  for (const Feed& feed : feeds) {
    const auto [known, is_new] = values.emplace(feed.name, &feed.value);
    if (is_new) distinct.push_back(feed);
    require(is_new || is_same_value(*known->second, feed.value),
            "two keys stand for the tensor '{}', and were given different values; give only one",
            feed.name);
  }
  return distinct;
}

}  // namespace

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
  std::set<std::string_view> inputs;
  for (const SignatureEntry& input : signature_->inputs) {
    shares_inputs_ |= !inputs.insert(input.tensor).second;
  }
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
  if (!shares_inputs_) return model_.session->run(request);
  const std::vector<Feed> feeds = without_repeats(request.feeds);
  RunRequest distinct = request;
  distinct.feeds = feeds;
  return model_.session->run(distinct);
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
