#include "runtime/dependence.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <utility>

#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/flow/control.h"
#include "ops/state/variable.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

/// Inputs come first, then control inputs.
size_t edge_count(const Node& node) { return node.inputs.size() + node.controls.size(); }

NodeId producer_at(const Node& node, size_t edge) {
  return edge < node.inputs.size() ? node.inputs[edge].node
                                   : node.controls[edge - node.inputs.size()];
}

bool has_effect(const Node& node, Effect effect) {
  return node.def != nullptr && node.def->effect == effect;
}

/// Whether the node names a resource that outlasts a run.
bool names_resource(const Node& node) {
  return has_effect(node, Effect::kHandle) && node.inputs.empty();
}

/// Whether the op can give another result, or have an effect, when its inputs have not changed.
bool is_volatile_op(const Node& node) {
  if (has_effect(node, Effect::kRandom)) return true;
  if (names_resource(node)) return !is_variable(node);
  return has_effect(node, Effect::kWrite) &&
         std::ranges::any_of(node.def->signature().inputs, [](const ArgSchema& arg) {
           return arg.is_ref || arg.dtype == DType::kResource;
         });
}

/// Whether the node is volatile, or calls a function with a node that is.
bool is_volatile(const Node& start, const FunctionLibrary& library) {
  if (library.empty()) return is_volatile_op(start);
  std::vector<const Node*> pending{&start};
  std::set<std::string_view> entered;
  const auto enter = [&](const std::string& name) {
    const auto found = library.find(name);
    if (found == library.end() || !entered.insert(name).second) return;
    for (const Node& node : found->second->body().nodes) pending.push_back(&node);
  };
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (is_volatile_op(node)) return true;
    if (node.def == nullptr) enter(node.op);
    for (const Attr& attr : node.attrs) {
      if (attr.value.holds<FunctionAttr>()) enter(attr.value.get<FunctionAttr>().name);
      if (!attr.value.holds<std::vector<FunctionAttr>>()) continue;
      for (const FunctionAttr& branch : attr.value.get<std::vector<FunctionAttr>>()) {
        enter(branch.name);
      }
    }
  }
  return false;
}

/// A node's outputs. Empty for an unknown op.
std::vector<Port> ports_of(const Node& node, const FunctionLibrary& library) {
  const auto one_for_each = [](const Schema& signature) {
    std::vector<Port> ports;
    ports.reserve(signature.outputs.size());
    for (const ArgSchema& arg : signature.outputs) ports.push_back({&arg, arg.dtype});
    return ports;
  };
  if (node.def == nullptr) {
    const auto found = library.find(node.op);
    return found == library.end() ? std::vector<Port>() : one_for_each(found->second->signature());
  }
  try {
    return output_ports(node);
  } catch (const Error&) {
    return one_for_each(node.def->signature());  // Its type attributes are not resolved yet.
  }
}

class DependenceFinder {
 public:
  DependenceFinder(Dependence& found, const Graph& graph, std::span<const Wish> wishes)
      : graph_(graph), wishes_(wishes), found_(found) {
    found_.roles.resize(graph.size());
  }

  void analyze_all() {
    std::vector<NodeId> roots;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (wishes_[id].is_read) roots.push_back(id);
    }
    list_used_nodes(std::move(roots));
    separate_all();
    for (const NodeId id : found_.order) classify(id);
    for (const NodeId id : found_.order) connect(id);
    for (const NodeId id : found_.order) settle(id);
    form_cells(count_sources());
    for (const NodeId id : found_.order) role(id).is_kept &= can_be_kept(id);
  }

  bool extend(std::vector<NodeId> roots, std::vector<NodeId>& now_kept) {
    // An analysis of all the nodes keeps fewer values, and at this ratio costs little enough.
    constexpr size_t kOldNodesForEachNew = 16;
    const size_t old_count = found_.order.size();
    list_used_nodes(std::move(roots));
    const std::span added = std::span(found_.order).subspan(old_count);
    if (added.size() * kOldNodesForEachNew > old_count) return false;
    for (auto position = static_cast<int32_t>(old_count); const NodeId id : added) {
      const Node& node = graph_[id];
      classify(id);
      if (flow_of(node) != Flow::kNone || role(id).gives_scratch) return false;
      for (size_t edge = 0; edge < edge_count(node) && !wishes_[id].is_cut_off(); ++edge) {
        const NodeId producer = producer_at(node, edge);
        if (role(producer).is_guarded || role(producer).gives_scratch) return false;
        if (can_be_kept(producer) && !std::exchange(role(producer).is_kept, true)) {
          now_kept.push_back(producer);
        }
      }
      connect(id);
      settle(id);
      role(id).is_kept = can_be_kept(id);
      role(id).cell = id;
      role(id).position = position++;
    }
    return true;
  }

 private:
  bool can_be_kept(NodeId id) {
    return !role(id).is_alias && !role(id).is_guarded && !role(id).gives_ref;
  }

  void separate_all() {
    leaders_.resize(graph_.size());
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  Role& role(NodeId id) { return found_.roles[id]; }

  void list_used_nodes(std::vector<NodeId> roots) {
    std::vector<std::pair<NodeId, size_t>> path;
    const auto enter = [&](NodeId id) {
      if (!std::exchange(role(id).is_used, true)) path.emplace_back(id, 0);
    };
    for (size_t done = 0; done < roots.size() || !path.empty();) {
      if (path.empty()) {
        enter(roots[done++]);
        continue;
      }
      const Node& node = graph_[path.back().first];
      if (const size_t edge = path.back().second++; edge < edge_count(node)) {
        const NodeId producer = producer_at(node, edge);
        is_back_edge(graph_[producer], node) ? roots.push_back(producer) : enter(producer);
      } else {
        found_.order.push_back(path.back().first);
        path.pop_back();
      }
    }
  }

  int depth_of(const Node& node) {
    int depth = 0;
    bool is_loop_head = false;
    for (size_t edge = 0; edge < edge_count(node); ++edge) {
      const NodeId producer = producer_at(node, edge);
      depth = std::max(depth, role(producer).depth);
      is_loop_head |=
          is_back_edge(graph_[producer], node) || flow_of(graph_[producer]) == Flow::kLoopCond;
    }
    switch (flow_of(node)) {
      case Flow::kEnter: return depth + 1;
      case Flow::kSwitch: return is_loop_head ? depth : depth + 1;
      case Flow::kExit: return std::max(depth - 1, 0);
      case Flow::kMerge:
        return is_loop_head || node.inputs.size() < 2 ? depth : std::max(depth - 1, 0);
      default: return depth;
    }
  }

  bool is_alias(const Node& node) {
    if (!node.controls.empty()) return false;
    if (node.op == "Const" || names_resource(node)) return true;
    return (node.op == "Identity" || node.op == "ReadVariableOp") && node.inputs.size() == 1 &&
           role(node.inputs[0].node).is_alias;
  }

  void classify(NodeId id) {
    const Node& node = graph_[id];
    const std::vector<Port> ports = ports_of(node, graph_.functions);
    role(id).output_count = static_cast<int32_t>(ports.size());
    if (functional_kind(node, graph_.functions) != Functional::kNone)
      found_.functionals.push_back(id);
    if (wishes_[id].is_cut_off()) {
      role(id).is_source = !wishes_[id].is_frozen;
      return;
    }

    role(id).depth = depth_of(node);
    role(id).is_guarded = role(id).depth > 0;
    role(id).is_alias = is_alias(node);

    const bool changes = is_volatile(node, graph_.functions);
    if (changes) found_.volatiles.push_back(id);
    role(id).is_entangled = changes && !has_effect(node, Effect::kRandom) && !names_resource(node);
    if (is_variable(node)) found_.variables.push_back(id);
    role(id).is_source = changes || is_variable(node) || is_input(node);

    const bool has_scratch = (has_effect(node, Effect::kHandle) && !names_resource(node)) ||
                             std::ranges::any_of(node.inputs, [&](Output input) {
                               return role(input.node).gives_scratch;
                             });
    for (const Port& port : ports) {
      role(id).gives_ref |= port.arg->is_ref;
      role(id).gives_scratch |= has_scratch && port.dtype == DType::kResource;
    }
  }

  void connect(NodeId id) {
    if (wishes_[id].is_cut_off()) return;
    const Node& node = graph_[id];
    for (size_t edge = 0; edge < edge_count(node); ++edge) {
      const NodeId producer = producer_at(node, edge);
      role(producer).readers.push_back(id);
      if (role(producer).is_guarded || role(producer).gives_scratch) unite(producer, id);
    }
  }

  NodeId leader_of(NodeId id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  /// Joins the regions of two nodes.
  void unite(NodeId a, NodeId b) {
    if (leader_of(a) == leader_of(b)) return;
    leaders_[leader_of(b)] = leader_of(a);
    for (const NodeId id : {a, b}) {
      if (role(id).next_in_region == kNoNode) role(id).next_in_region = id;
    }
    std::swap(role(a).next_in_region, role(b).next_in_region);
  }

  void settle(NodeId id) {
    const Node& node = graph_[id];
    const bool is_in_region = role(id).next_in_region != kNoNode;
    bool is_constant = !role(id).is_source && !is_in_region && !role(id).is_guarded;
    for (size_t edge = 0; edge < edge_count(node); ++edge) {
      Role& producer = role(producer_at(node, edge));
      is_constant &= producer.is_constant;
      producer.is_kept |= is_in_region;  // A region runs again when any of its inputs changes.
    }
    role(id).is_entangled |=
        is_in_region || role(id).is_guarded || (role(id).gives_ref && !role(id).is_alias);
    role(id).is_constant = is_constant || wishes_[id].is_frozen;
    role(id).is_kept |=
        wishes_[id].is_kept || wishes_[id].is_frozen || role(id).is_source || is_in_region;
  }

  /// For each node, the number of sources that it depends on. They are propagated 64 at a time, as
  /// the bits of a word, so that memory stays linear in the size of the graph.
  std::vector<int32_t> count_sources() {
    std::vector<NodeId> sources;
    std::vector<std::pair<NodeId, NodeId>> edges;
    for (const NodeId id : found_.order) {
      if (role(id).is_source) sources.push_back(id);
      for (const NodeId reader : role(id).readers) edges.emplace_back(id, reader);
    }
    constexpr size_t kWordBits = 64;
    std::vector<int32_t> counts(graph_.size());
    std::vector<uint64_t> reached;
    for (size_t first = 0; first < sources.size(); first += kWordBits) {
      reached.assign(graph_.size(), 0);
      for (size_t bit = 0; bit < std::min(kWordBits, sources.size() - first); ++bit) {
        reached[sources[first + bit]] = uint64_t{1} << bit;
      }
      for (const auto& [from, to] : edges) reached[to] |= reached[from];
      for (size_t id = 0; id < counts.size(); ++id) {
        if (reached[id] != 0) counts[id] += std::popcount(reached[id]);
      }
    }
    return counts;
  }

  /// A reader depends on all the sources that its input does. If it has no more, they are in one
  /// cell. Otherwise the input is kept, since the reader can become stale while that stays valid.
  void form_cells(const std::vector<int32_t>& source_counts) {
    separate_all();
    for (const NodeId id : found_.order) {
      for (const NodeId reader : role(id).readers) {
        if (source_counts[reader] == source_counts[id]) {
          leaders_[leader_of(reader)] = leader_of(id);
        } else {
          role(id).is_kept = true;
        }
      }
    }
    for (const NodeId id : found_.order) role(id).cell = leader_of(id);
    std::vector<NodeId> order = found_.order;
    std::ranges::stable_sort(
        order, {}, [&](NodeId id) { return std::pair(source_counts[id], role(id).cell); });
    for (int32_t position = 0; const NodeId id : order) role(id).position = position++;
  }

  const Graph& graph_;
  std::span<const Wish> wishes_;
  std::vector<NodeId> leaders_;  // A disjoint-set forest of the regions, and later of the cells.
  Dependence& found_;
};

}  // namespace

Dependence find_dependence(const Graph& graph, std::span<const Wish> wishes) {
  Dependence found;
  DependenceFinder(found, graph, wishes).analyze_all();
  return found;
}

bool extend_dependence(Dependence& found, const Graph& graph, std::span<const Wish> wishes,
                       std::vector<NodeId> roots, std::vector<NodeId>& now_kept) {
  return DependenceFinder(found, graph, wishes).extend(std::move(roots), now_kept);
}

int32_t count_outputs(const Node& node, const FunctionLibrary& library) {
  return static_cast<int32_t>(ports_of(node, library).size());
}

}  // namespace tenon::core
