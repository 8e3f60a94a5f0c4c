#include "models/low_precision.h"

#include <algorithm>

#include "base/staging.h"
#include "codecs/crc32c.h"
#include "codecs/stored_weight.h"
#include "models/endpoints.h"

namespace tenon::core {
namespace {

/// A tensor that gets the same plan as any input of this shape, and has as few elements as it can.
Tensor stand_in(const SignatureEntry& input) {
  Shape shape = input.shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axis == 0 || shape[axis] == kUnknown) shape.set(axis, 0);
  }
  return uninitialized(input.dtype, shape);
}

void prepare_signature(Session& session, const Signature& signature) {
  std::vector<Feed> feeds;
  for (const SignatureEntry& input : signature.inputs) {
    if (!input.shape.has_rank()) return;
    feeds.push_back({input.tensor, stand_in(input)});
  }
  std::vector<std::string> fetches;
  for (const SignatureEntry& output : signature.outputs) fetches.push_back(output.tensor);
  session.run({.feeds = feeds, .fetches = fetches, .only_prepares = true});
}

}  // namespace

void leave_constants_in_file(const Graph& graph, const WeightArena& arena,
                             const std::shared_ptr<const File>& file, const std::string& path) {
  for (const Node& node : graph) {
    const AttrValue* value = node.op == "Const" ? node.attrs.find("value") : nullptr;
    const std::shared_ptr<Weight> weight = value != nullptr ? value->weight() : nullptr;
    if (!weight) continue;
    const Tensor raw = weight->value();
    const std::string_view bytes(storage<char>(raw), raw.bytes().size());
    if (const std::optional<int64_t> offset = arena.offset_in_file(raw)) {
      weight->leave_to(reader_of({file, path, *offset, std::ssize(bytes), crc32c(bytes)}));
    }
  }
}

void prepare_signatures(const LoadedModel& model) {
  for (const auto& [key, signature] : model.signatures) {
    attempt([&] { prepare_signature(*model.session, signature); });
  }
  if (model.signatures.empty()) {
    attempt([&] { prepare_signature(*model.session, likely_signature(*model.graph)); });
  }
}

}  // namespace tenon::core
