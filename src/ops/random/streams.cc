#include "ops/random/streams.h"

#include <utility>

#include "graph/op.h"
#include "ops/random/sampling.h"

namespace tenon::core {
namespace {

/// What the keys of the node's seeds start with. Empty if it has no seed.
std::string seed_prefix(const Node& node) {
  const auto seed = [&](std::string_view name) {
    const AttrValue* value = node.attrs.find(name);
    return value != nullptr && value->holds<int64_t>() ? value->get<int64_t>() : 0;
  };
  if (seed("seed") == 0 && seed("seed2") == 0) return {};
  return fmt::format("{} {} ", seed("seed"), seed("seed2"));
}

bool is_seed_prefix(const std::string& key) { return key.ends_with(' '); }

}  // namespace

RandomStreams::Id::Id(const Node& node, DType dtype)
    : seed(node.attr<int64_t>("seed")), seed2(node.attr<int64_t>("seed2")), key(seed_prefix(node)) {
  // An eager node is named after its op, so the name alone would not tell two streams apart.
  if (!key.empty()) key += fmt::format("{} {}", node.name, dtype);
}

RandomStreams::RandomStreams() : unseeded_(seeded_stream(0, 0)) {}

RandomStreams& RandomStreams::of(Resources& resources) {
  const auto make = [] { return ObjectPtr(std::make_shared<RandomStreams>()); };
  return static_cast<RandomStreams&>(*resources.find_or_create(std::string(kKind), make));
}

kernels::Philox RandomStreams::reserve(const Id& id, uint64_t blocks) {
  const std::lock_guard lock(mutex_);
  uint64_t& position = id.key.empty() ? unseeded_position_ : positions_[id.key];
  const kernels::Philox start = id.key.empty() ? unseeded_ : seeded_stream(id.seed, id.seed2);
  return start.skipped(std::exchange(position, position + blocks));
}

RandomStreams::Positions RandomStreams::positions(const Graph& graph) const {
  Positions found;
  const auto add_seeds = [&](const Node& node) {
    if (node.def == nullptr || node.def->effect != Effect::kRandom) return;
    if (std::string prefix = seed_prefix(node); !prefix.empty()) found[std::move(prefix)] = 0;
  };
  for (const Node& node : graph) add_seeds(node);
  for (const auto& [name, function] : graph.functions) {
    try {
      for (const Node& node : function->body().nodes) add_seeds(node);
    } catch (const Error&) {
      continue;  // A damaged function never runs, so it draws nothing.
    }
  }
  const std::lock_guard lock(mutex_);
  found.insert(positions_.begin(), positions_.end());
  return found;
}

void RandomStreams::seek(const Positions& positions) {
  const std::lock_guard lock(mutex_);
  // A prefix sorts before the keys that start with it.
  for (const auto& [key, position] : positions) {
    if (!is_seed_prefix(key)) {
      positions_[key] = position;
      continue;
    }
    auto entry = positions_.lower_bound(key);
    while (entry != positions_.end() && entry->first.starts_with(key)) {
      entry = positions_.erase(entry);
    }
  }
}

void RandomStreams::rewind() {
  const std::lock_guard lock(mutex_);
  positions_.clear();
}

}  // namespace tenon::core
