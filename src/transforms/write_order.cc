#include "transforms/write_order.h"

#include <algorithm>
#include <map>
#include <span>
#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "graph/op.h"
#include "ops/flow/control.h"
#include "ops/state/variable.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

/// In rising order of what the write can discard.
enum class WriteKind : uint8_t { kNone, kInPlace, kOverwrite };

/// A node that writes the variable which `handle` names.
struct VariableWrite {
  NodeId writer;
  /// A variable's node, or an `_Arg`.
  NodeId handle;
  WriteKind kind;
};

/// The node that `output` was handed on from, through identities and loops.
NodeId handle_source(const Body& body, Output output) {
  for (;;) {
    const Node& node = body.nodes[output.node];
    const bool forwards = node.op == "Identity" || node.op.ends_with("While");
    if (!forwards || output.index < 0 || output.index >= std::ssize(node.inputs)) {
      return output.node;
    }
    output = node.inputs[output.index];
  }
}

/// Lists the writes of a body. A call, branch or loop counts as one write of each variable that
/// its functions write.
class WriteFinder {
 public:
  explicit WriteFinder(const FunctionLibrary& library) : library_(library) {}

  std::vector<VariableWrite> writes_in(const Body& body, int depth = 0) {
    std::vector<VariableWrite> writes;
    for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
      const Node& node = body.nodes[id];
      if (node.fault || (node.def != nullptr && node.def->effect != Effect::kWrite)) continue;
      for (const auto& [input, kind] : written_inputs(node, depth)) {
        if (input >= node.inputs.size()) continue;
        const NodeId handle = handle_source(body, node.inputs[input]);
        const Node& source = body.nodes[handle];
        if (source.op == "_Arg" || (is_variable(source) && !source.fault)) {
          writes.push_back({id, handle, kind});
        }
      }
    }
    return writes;
  }

 private:
  using KindsByInput = std::map<size_t, WriteKind>;

  // Traced functions nest less deeply than this, which bounds the recursion for loaded ones.
  static constexpr int kDeepestCall = 128;

  KindsByInput written_inputs(const Node& node, int depth) {
    KindsByInput kinds;
    if (const Functional use = functional_kind(node, library_); use != Functional::kNone) {
      const size_t first_argument = use == Functional::kBranches ? 1 : 0;
      for (const FunctionAttr& callee : callees_of(node, library_)) {
        for (const auto& [argument, kind] : written_arguments(callee.name, depth + 1)) {
          WriteKind& known = kinds[first_argument + argument];
          known = std::max(known, kind);
        }
      }
    } else if (node.def != nullptr) {
      const bool overwrites = node.op == "Assign" || node.op == "AssignVariableOp" ||
                              node.op.ends_with("ScatterUpdate");
      const std::vector<ArgSchema>& args = node.def->signature().inputs;
      for (size_t i = 0; i < args.size(); ++i) {
        if (!args[i].is_ref && args[i].dtype != DType::kResource) continue;
        kinds[i] = overwrites ? WriteKind::kOverwrite : WriteKind::kInPlace;
      }
    }
    return kinds;
  }

  const KindsByInput& written_arguments(const std::string& name, int depth) {
    // The entry is made first, so that a function which calls itself finds it.
    const auto [entry, is_new] = functions_.try_emplace(name);
    const auto function = library_.find(name);
    if (!is_new || function == library_.end() || depth > kDeepestCall) return entry->second;
    const Body& body = function->second->body();
    for (const VariableWrite& write : writes_in(body, depth)) {
      const Node& handle = body.nodes[write.handle];
      if (handle.op != "_Arg") continue;
      WriteKind& known = entry->second[handle.attr<int64_t>("index")];
      known = std::max(known, write.kind);
    }
    return entry->second;
  }

  const FunctionLibrary& library_;
  std::map<std::string, KindsByInput> functions_;
};

bool is_built(const Node& node, const Graph& graph) {
  return graph.find(node.name) >= graph.first_built;
}

void await_written_arguments(Body& body, const Graph& graph,
                             std::span<const VariableWrite> writes) {
  std::vector<bool> follows_write(body.nodes.size());
  for (const VariableWrite& write : writes) follows_write[write.writer] = true;
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    Node& node = body.nodes[id];
    const bool waits =
        functional_kind(node, graph.functions) != Functional::kNone && is_built(node, graph);
    for (const NodeId control : node.controls) {
      if (follows_write[control]) follows_write[id] = true;
    }
    for (const Output input : node.inputs) {
      if (!follows_write[input.node]) continue;
      follows_write[id] = true;
      if (waits && std::ranges::count(node.controls, input.node) == 0)
        node.controls.push_back(input.node);
    }
  }
}

class WriteOrderCheck {
 public:
  WriteOrderCheck(const Body& body, const Graph& graph) : body_(body), graph_(graph) {}

  void run(std::span<const VariableWrite> writes) && {
    std::map<std::string, History> histories;
    for (const VariableWrite& write : writes) {
      if (!is_variable(body_.nodes[write.handle])) continue;
      History& history = histories[variable_key(body_.nodes[write.handle])];
      if (history.overwrite != kNoNode) check_pair(history.overwrite, write);
      if (write.kind == WriteKind::kInPlace) {
        history.updates.push_back(write.writer);
        continue;
      }
      for (const NodeId update : history.updates) check_pair(update, write);
      history = {.overwrite = write.writer};
    }
  }

 private:
  /// A variable's last overwrite so far, and its updates in place since then.
  struct History {
    NodeId overwrite = kNoNode;
    std::vector<NodeId> updates = {};
  };

  /// Whether `matches` holds for `start` or for a node that it depends on. The search does not go
  /// past `barrier`, nor to nodes before `first`.
  template <class Predicate>
  bool any_ancestor(NodeId start, NodeId first, NodeId barrier, const Predicate& matches) const {
    std::unordered_set<NodeId> seen;
    for (std::vector<NodeId> pending{start}; !pending.empty();) {
      const NodeId id = pending.back();
      pending.pop_back();
      if (id < first || id == barrier || !seen.insert(id).second) continue;
      if (matches(id)) return true;
      const Node& node = body_.nodes[id];
      for (const Output input : node.inputs) pending.push_back(input.node);
      pending.insert(pending.end(), node.controls.begin(), node.controls.end());
    }
    return false;
  }

  bool runs_after(NodeId later, NodeId earlier) {
    const auto [known, is_new] = is_ordered_.try_emplace({later, earlier});
    if (is_new) {
      known->second =
          any_ancestor(later, earlier, kNoNode, [&](NodeId id) { return id == earlier; });
    }
    return known->second;
  }

  /// Whether `write` stores something that was computed from the variable's value before `earlier`
  /// changed it, as in `assign(count, count + increment_count())`.
  bool stores_stale_read(NodeId earlier, const VariableWrite& write) {
    const Node& writer = body_.nodes[write.writer];
    if (writer.op != "AssignVariableOp" || writer.inputs.size() != 2) return false;
    const std::string key = variable_key(body_.nodes[write.handle]);
    return any_ancestor(writer.inputs[1].node, 0, earlier, [&](NodeId id) {
      const Node& node = body_.nodes[id];
      if (node.op != "ReadVariableOp" || node.inputs.size() != 1) return false;
      const Node& handle = body_.nodes[handle_source(body_, node.inputs[0])];
      return is_variable(handle) && variable_key(handle) == key && !runs_after(id, earlier);
    });
  }

  /// Two writes in TensorFlow 1's branches may never both happen.
  bool is_in_branch(NodeId writer) const {
    return any_ancestor(writer, 0, kNoNode,
                        [&](NodeId id) { return flow_of(body_.nodes[id]) == Flow::kSwitch; });
  }

  void check_pair(NodeId earlier, const VariableWrite& write) {
    if (!is_built(body_.nodes[earlier], graph_) && !is_built(body_.nodes[write.writer], graph_))
      return;
    const bool is_ordered = runs_after(write.writer, earlier);
    if (is_ordered && !stores_stale_read(earlier, write)) return;
    if (is_in_branch(earlier) && is_in_branch(write.writer)) return;
    fail(
        "{} and {} both write the variable '{}', {}, so one update would be lost. Do both in one "
        "traced function, where they keep the program's order, or in separate runs",
        describe(body_.nodes[earlier]), describe(body_.nodes[write.writer]),
        body_.nodes[write.handle].name,
        is_ordered ? "and the second uses its value from before the first" : "in no set order");
  }

  const Body& body_;
  const Graph& graph_;
  std::map<std::pair<NodeId, NodeId>, bool> is_ordered_;  // One call may write many variables.
};

}  // namespace

void order_writes(Body& body, const Graph& graph) {
  if (graph.first_built >= graph.size()) return;
  const std::vector<VariableWrite> writes = WriteFinder(graph.functions).writes_in(body);
  if (writes.empty()) return;
  await_written_arguments(body, graph, writes);
  WriteOrderCheck(body, graph).run(writes);
}

std::set<std::string> variables_written(const Body& body, const FunctionLibrary& library) {
  std::set<std::string> keys;
  for (const VariableWrite& write : WriteFinder(library).writes_in(body)) {
    if (is_variable(body.nodes[write.handle])) keys.insert(variable_key(body.nodes[write.handle]));
  }
  return keys;
}

}  // namespace tenon::core
