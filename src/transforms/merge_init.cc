#include "transforms/merge_init.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/copy.h"
#include "ops/registry.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

constexpr const char* kMergedInit = "merged_init";
// The scopes of the nodes that are copied for their own part's init op, and for a later part's.
constexpr const char* kOwnCopies = "merged_init/";
constexpr const char* kWaitingCopies = "merged_init/after/";

}  // namespace

void MergedInit::add_part(const Graph& part, NodeId first, NodeId init_op) {
  parts_.push_back({first});
  if (init_op != kNoNode) {
    parts_.back().init_ops = {after_earlier_parts(first + init_op)};
  } else if (!part.initializers.empty()) {
    parts_.back().init_ops = ordered_initializers(part, first);
  }
}

NodeId MergedInit::finish() && {
  Node init = make_node("NoOp");
  init.name = kMergedInit;
  for (const Part& part : parts_) {
    init.controls.insert(init.controls.end(), part.init_ops.begin(), part.init_ops.end());
  }
  return graph_.add(std::move(init));
}

/// A session runs built variables' initializers in turn. Here, one that reads another variable
/// waits for that variable's initializer.
std::vector<NodeId> MergedInit::ordered_initializers(const Graph& part, NodeId first) {
  const Body body = cut(part, {}, {}, part.initializers);
  std::vector<NodeId> places;
  std::vector<NodeId> initializer_of(body.nodes.size(), kNoNode);
  for (const NodeId id : body.effects) initializer_of[body.nodes[id].inputs[0].node] = id;
  const NodeId first_copy = graph_.size();
  NodeId next = first_copy;
  const auto is_copied = [&](NodeId id) {
    return id < std::ssize(places) && places[id] >= first_copy;
  };
  std::vector<Node> copies;
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    Node node = body.nodes[id];
    const size_t own_controls = node.controls.size();
    for (const Output input : node.inputs) {
      const NodeId initializer = initializer_of[input.node];
      if (initializer != kNoNode && initializer != id) node.controls.push_back(initializer);
    }
    const bool waits = node.controls.size() > own_controls ||
                       std::ranges::any_of(node.inputs, is_copied, &Output::node) ||
                       std::ranges::any_of(node.controls, is_copied);
    const NodeId original = first + part.find(node.name);
    places.push_back(waits ? next++ : original);
    if (!waits) continue;
    Node& copy = copies.emplace_back(graph_[original]);
    copy.name.insert(0, kOwnCopies);
    copy.inputs = std::move(node.inputs);
    copy.controls = std::move(node.controls);
  }
  for (Node& copy : copies) {
    renumber(copy, [&](NodeId id) { return places[id]; });
    graph_.add(std::move(copy));
  }
  std::vector<NodeId> init_ops;
  init_ops.reserve(body.effects.size());
  for (const NodeId id : body.effects) init_ops.push_back(places[id]);
  return init_ops;
}

/// In a chain, an init op may read its part's input, which earlier parts compute from their state.
NodeId MergedInit::after_earlier_parts(NodeId init_op) {
  const NodeId first = parts_.back().first;
  std::vector<NodeId> needed{init_op};
  std::unordered_set<NodeId> seen{init_op};
  bool reads_earlier_parts = false;
  const auto reach = [&](NodeId id) {
    if (is_shared(id)) return;
    reads_earlier_parts |= id < first;
    if (!waiting_copies_.contains(id) && seen.insert(id).second) needed.push_back(id);
  };
  for (size_t done = 0; done < needed.size();) {
    const Node& node = graph_[needed[done++]];
    for (const Output input : node.inputs) reach(input.node);
    std::ranges::for_each(node.controls, reach);
  }
  if (!reads_earlier_parts) return init_op;

  std::vector<NodeId> gates;
  gates.reserve(needed.size());
  for (const NodeId id : needed) gates.push_back(id < first ? done_for(id) : kNoNode);
  std::unordered_map<NodeId, NodeId> own_copies;
  const auto copies_for = [&](NodeId id) -> auto& {
    return id < first ? waiting_copies_ : own_copies;
  };
  for (NodeId next = graph_.size(); const NodeId id : needed) copies_for(id)[id] = next++;
  const auto place_of = [&](NodeId id) {
    const auto copy = copies_for(id).find(id);
    return copy != copies_for(id).end() ? copy->second : id;
  };
  for (size_t i = 0; i < needed.size(); ++i) {
    Node copy = graph_[needed[i]];
    const auto is_source = [&](NodeId id) { return is_shared(id); };
    // A node that reads a source is outside every loop, as the init ops are.
    const bool waits =
        gates[i] != kNoNode && (std::ranges::any_of(copy.inputs, is_source, &Output::node) ||
                                std::ranges::any_of(copy.controls, is_source));
    const char* scope = needed[i] < first ? kWaitingCopies : kOwnCopies;
    copy.name.insert(0, scope);
    renumber(copy, place_of, scope);
    if (waits) copy.controls.push_back(gates[i]);
    graph_.add(std::move(copy));
  }
  return own_copies.at(init_op);
}

/// Whether the node is a source, such as a variable or an input, which copies read as it is.
bool MergedInit::is_shared(NodeId id) const {
  const Node& node = graph_[id];
  return (node.inputs.empty() && node.controls.empty()) || is_input(node) || inputs_.contains(id);
}

/// The node that has run once the part that `id` belongs to is set up, or `kNoNode` if it needs no
/// set-up.
NodeId MergedInit::done_for(NodeId id) {
  const auto part = std::ranges::upper_bound(parts_, id, {}, &Part::first) - 1;
  if (part->done == kNoNode && !part->init_ops.empty()) {
    Node done = make_node("NoOp");
    done.name = fmt::format("{}part_{}", kOwnCopies, part - parts_.begin());
    done.controls = part->init_ops;
    part->done = graph_.add(std::move(done));
  }
  return part->done;
}

}  // namespace tenon::core
