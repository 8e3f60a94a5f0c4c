// A variable's value takes the place of its handle, and travels the same edges into branches and
// loops. So no frame or condition changes, and a read has only to hand the value on.
#include "transforms/freeze.h"

#include <algorithm>
#include <array>
#include <map>
#include <unordered_set>
#include <utility>

#include "base/fail.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "transforms/extract.h"
#include "transforms/fold.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::core {
namespace {

constexpr std::array<std::string_view, 7> kReads = {
    "ResourceGatherNd",   "ReadVariableOp",        "ResourceGather",   "VariableShape",
    "VarIsInitializedOp", "IsVariableInitialized", "DisableCopyOnRead"};

bool is_read(const Node& node) { return std::ranges::find(kReads, node.op) != kReads.end(); }

bool hands_on(const Node& node) {
  return flow_of(node) != Flow::kNone || node.op == "Identity" || node.op == "RefIdentity" ||
         node.op == "IdentityN";
}

/// Whether the node may take a ref at this position, rather than the value behind it.
bool may_take_ref(const Node& node, size_t input) {
  if (node.def == nullptr) return true;
  const std::vector<ArgSchema>& args = node.def->signature().inputs;
  return node.op == "RefMerge" || (input < args.size() && args[input].is_ref);
}

/// Changes what the node computes, and keeps its name and its control inputs.
void become(Node& node, Node changed) {
  changed.name = std::move(node.name);
  changed.controls = std::move(node.controls);
  node = std::move(changed);
}

class Freezer {
 public:
  Freezer(Body body, Resources& resources) : body_(std::move(body)), resources_(resources) {}

  Body run() && {
    const auto count = static_cast<NodeId>(body_.nodes.size());
    for (NodeId id = 0; id < count; ++id) follow_handles(id);
    for (const Node& node : body_.nodes) note_writes(node);
    std::erase_if(handles_, [&](const auto& item) { return written_.contains(item.second.key); });
    for (NodeId id = 0; id < count; ++id) freeze_node(id);
    return drop_idle_controls(prune(std::move(body_)));
  }

 private:
  /// A tensor that stands for a variable.
  struct Handle {
    std::string key;
    DType dtype;
    bool is_ref;
  };

  /// The variable that reaches this input as a handle or a ref, or null.
  const Handle* handle_at(const Node& node, size_t input) const {
    const auto found = handles_.find({node.inputs[input].node, node.inputs[input].index});
    if (found == handles_.end()) return nullptr;
    return !found->second.is_ref || may_take_ref(node, input) ? &found->second : nullptr;
  }

  void follow_handles(NodeId id) {
    const Node& node = body_.nodes[id];
    if (is_variable(node)) {
      handles_[{id, 0}] = {variable_key(node), node.attr<DType>("dtype"), node.op != "VarHandleOp"};
    }
    for (int32_t i = 0; hands_on(node) && i < std::ssize(node.inputs); ++i) {
      const Handle* handle = handle_at(node, i);
      if (handle == nullptr) continue;
      handles_.try_emplace({id, node.op == "IdentityN" ? i : 0}, *handle);
      if (flow_of(node) == Flow::kSwitch) handles_.try_emplace({id, 1}, *handle);
    }
  }

  void note_writes(const Node& node) {
    std::vector<std::string> keys;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (const Handle* handle = handle_at(node, i)) keys.push_back(handle->key);
    }
    // After a Merge of different variables it is unknown which one is read, so none is frozen.
    const bool mixes = flow_of(node) == Flow::kMerge && !keys.empty() &&
                       std::ranges::count(keys, keys[0]) != std::ssize(node.inputs);
    if (mixes || (!hands_on(node) && !is_read(node))) written_.insert(keys.begin(), keys.end());
  }

  void freeze_node(NodeId id) {
    Node& node = body_.nodes[id];
    node.device.clear();
    if (is_variable(node) && handles_.contains({id, 0})) {
      become(node, make_constant(value_of(node)));
    } else if (hands_on(node)) {
      hand_on_values(id);
    } else if (is_read(node) && !node.inputs.empty() && handle_at(node, 0) != nullptr) {
      read_from_value(id);
    }
  }

  Tensor value_of(const Node& node) const {
    const std::shared_ptr<Variable> variable = variable_for(node, resources_);
    if (!variable->is_initialized()) {
      fail(Code::kFailedPrecondition, "the variable '{}' has no value to freeze", variable->name());
    }
    variable->expect(node.attr<DType>("dtype"));
    return variable->snapshot();
  }

  void hand_on_values(NodeId id) {
    Node& node = body_.nodes[id];
    const auto first = handles_.lower_bound({id, 0});
    if (first == handles_.end() || first->first.first != id) return;
    node.attrs.erase("T");
    if (node.op != "IdentityN") node.attrs.set("T", first->second.dtype);
    if (node.op.starts_with("Ref")) node.def = builtin_ops().find(node.op.erase(0, 3));
  }

  void read_from_value(NodeId id) {
    const Node read = body_.nodes[id];
    std::vector<Output> inputs = read.inputs;
    if (read.op == "ResourceGather") {
      const int64_t batch_dims = read.attr<int64_t>("batch_dims");
      inputs.push_back(constant_beside(read, "axis", Tensor::scalar(batch_dims)));
      become(body_.nodes[id], make_node("GatherV2", inputs, {{"batch_dims", batch_dims}}));
    } else if (read.op == "ResourceGatherNd") {
      become(body_.nodes[id], make_node("GatherNd", inputs));
    } else if (read.op == "VariableShape") {
      become(body_.nodes[id],
             make_node("Shape", inputs, {{"out_type", read.attr<DType>("out_type")}}));
    } else {
      if (read.op.find("Initialized") != std::string::npos) {
        inputs = {constant_beside(read, "answer", Tensor::scalar(true))};
      }
      become(body_.nodes[id], make_node("Identity", inputs));
    }
  }

  /// A constant in the same branch and loop as the variable that `read` reads.
  Output constant_beside(const Node& read, std::string_view role, const Tensor& value) {
    Node anchor = make_node("Identity", {read.inputs[0]});
    anchor.name = read.name + "/value";
    Node constant = make_constant(value);
    constant.name = fmt::format("{}/{}", read.name, role);
    constant.controls = {append(body_, std::move(anchor)).node};
    return append(body_, std::move(constant));
  }

  Body body_;
  Resources& resources_;
  std::map<std::pair<NodeId, int32_t>, Handle> handles_;
  std::unordered_set<std::string> written_;
};

}  // namespace

Body freeze(Body body, FunctionLibrary& library, Resources& resources) {
  if (const Node* opaque = find_opaque_callee(body, library)) {
    fail(Code::kUnimplemented, "a function holds {}, whose op is not supported", describe(*opaque));
  }
  body = drop_idle_assignments(std::move(body), library);
  body = inline_calls(std::move(body), library);
  for (const Node& node : body.nodes) {
    if (node.fault) throw Error(*node.fault);
  }
  return Freezer(std::move(body), resources).run();
}

}  // namespace tenon::core
