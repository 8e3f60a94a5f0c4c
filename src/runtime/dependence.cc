#include "runtime/dependence.h"

#include <algorithm>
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
  DependenceFinder(const Graph& graph, std::span<const Wish> wishes)
      : graph_(graph), wishes_(wishes), traits_(graph.size()), leaders_(graph.size()) {
    found_.roles.resize(graph.size());
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  Dependence run() && {
    list_used_nodes();
    for (const NodeId id : found_.order) classify(id);
    for (const NodeId id : found_.order) connect(id);
    for (const NodeId id : found_.order) settle(id);
    keep_before_wider_readers();
    for (const NodeId id : found_.order) {
      if (role(id).is_alias || role(id).is_guarded || traits_[id].gives_ref) {
        role(id).is_kept = false;
      }
    }
    return std::move(found_);
  }

 private:
  struct Traits {
    /// How many branches and loops its outputs lie in.
    int depth = 0;
    /// Its value can change by itself: it is an input, a variable or a volatile op.
    bool is_source = false;
    bool gives_ref = false;
    /// It gives a handle to a resource that lasts for one run.
    bool gives_scratch = false;
  };

  Role& role(NodeId id) { return found_.roles[id]; }

  void list_used_nodes() {
    std::vector<NodeId> roots;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (wishes_[id].is_read) roots.push_back(id);
    }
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

  int depth_of(const Node& node) const {
    int depth = 0;
    bool is_loop_head = false;
    for (size_t edge = 0; edge < edge_count(node); ++edge) {
      const NodeId producer = producer_at(node, edge);
      depth = std::max(depth, traits_[producer].depth);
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
    Traits& traits = traits_[id];
    if (wishes_[id].is_cut_off()) {
      traits.is_source = !wishes_[id].is_frozen;
      return;
    }

    traits.depth = depth_of(node);
    role(id).is_guarded = traits.depth > 0;
    role(id).is_alias = is_alias(node);

    const bool changes = is_volatile(node, graph_.functions);
    if (changes) found_.volatiles.push_back(id);
    if (is_variable(node)) found_.variables.push_back(id);
    traits.is_source = changes || is_variable(node) || is_input(node);

    const bool has_scratch = (has_effect(node, Effect::kHandle) && !names_resource(node)) ||
                             std::ranges::any_of(node.inputs, [&](Output input) {
                               return traits_[input.node].gives_scratch;
                             });
    for (const Port& port : ports) {
      traits.gives_ref |= port.arg->is_ref;
      traits.gives_scratch |= has_scratch && port.dtype == DType::kResource;
    }
  }

  void connect(NodeId id) {
    if (wishes_[id].is_cut_off()) return;
    const Node& node = graph_[id];
    for (size_t edge = 0; edge < edge_count(node); ++edge) {
      const NodeId producer = producer_at(node, edge);
      role(producer).readers.push_back(id);
      if (role(producer).is_guarded || traits_[producer].gives_scratch) unite(producer, id);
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
    bool is_constant = !traits_[id].is_source && !is_in_region && !role(id).is_guarded;
    for (size_t edge = 0; edge < edge_count(node); ++edge) {
      Role& producer = role(producer_at(node, edge));
      is_constant &= producer.is_constant;
      producer.is_kept |= is_in_region;  // A region runs again when any of its inputs changes.
    }
    role(id).is_constant = is_constant || wishes_[id].is_frozen;
    role(id).is_kept |=
        wishes_[id].is_kept || wishes_[id].is_frozen || traits_[id].is_source || is_in_region;
  }

  /// Keeps a node if one of its readers depends on more sources than it does, since that reader can
  /// become stale while the node stays valid. The sources are propagated 64 at a time, as the bits
  /// of a word, so that memory stays linear in the size of the graph.
  void keep_before_wider_readers() {
    std::vector<NodeId> sources;
    std::vector<std::pair<NodeId, NodeId>> edges;
    for (const NodeId id : found_.order) {
      if (traits_[id].is_source) sources.push_back(id);
      for (const NodeId reader : role(id).readers) edges.emplace_back(id, reader);
    }
    constexpr size_t kWordBits = 64;
    std::vector<uint64_t> reached;
    for (size_t first = 0; first < sources.size(); first += kWordBits) {
      reached.assign(graph_.size(), 0);
      for (size_t bit = 0; bit < std::min(kWordBits, sources.size() - first); ++bit) {
        reached[sources[first + bit]] = uint64_t{1} << bit;
      }
      for (const auto& [from, to] : edges) reached[to] |= reached[from];
      for (const auto& [from, to] : edges) {
        if (reached[to] != reached[from]) role(from).is_kept = true;
      }
    }
  }

  const Graph& graph_;
  std::span<const Wish> wishes_;
  std::vector<Traits> traits_;
  std::vector<NodeId> leaders_;  // A disjoint-set forest of the regions.
  Dependence found_;
};

}  // namespace

Dependence find_dependence(const Graph& graph, std::span<const Wish> wishes) {
  return DependenceFinder(graph, wishes).run();
}

int32_t count_outputs(const Node& node, const FunctionLibrary& library) {
  return static_cast<int32_t>(ports_of(node, library).size());
}

}  // namespace tenon::core
