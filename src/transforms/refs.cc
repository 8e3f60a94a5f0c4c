#include "transforms/refs.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ops/flow/control.h"
#include "ops/registry.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

/// No op has a list argument before a ref, so for refs an argument's position is also its tensor's.
bool is_ref_arg(const std::vector<ArgSchema>& args, size_t position) {
  return position < args.size() && args[position].is_ref;
}

bool is_ref_flow(const Node& node) {
  return node.op.starts_with("Ref") && (flow_of(node) != Flow::kNone || node.op == "RefIdentity");
}

class RefReader {
 public:
  explicit RefReader(Body body)
      : body_(std::move(body)), hands_on_ref_(body_.nodes.size(), false) {}

  Body run() && {
    const auto count = static_cast<NodeId>(body_.nodes.size());
    has_writes_ = std::any_of(body_.nodes.begin(), body_.nodes.end(), [](const Node& node) {
      return node.def != nullptr && node.def->effect == Effect::kWrite;
    });
    for (NodeId id = 0; id < count; ++id) lower(id);
    for (Output& result : body_.results) {
      if (is_ref(result)) result = add_read(result, {}, {{"is_fetch", true}});
    }
    return std::ssize(body_.nodes) == count ? std::move(body_) : prune(std::move(body_));
  }

 private:
  bool is_ref(Output output) const {
    const Node& node = body_.nodes[output.node];
    if (output.node < std::ssize(hands_on_ref_) && hands_on_ref_[output.node]) {
      return output.index == 0 || flow_of(node) == Flow::kSwitch;
    }
    return node.def != nullptr && !is_ref_flow(node) &&
           is_ref_arg(node.def->signature().outputs, output.index);
  }

  bool hands_on_ref(const Node& node) const {
    if (node.inputs.empty()) return false;
    if (node.op == "RefMerge") {
      return std::all_of(node.inputs.begin(), node.inputs.end(), [&](Output input) {
        return is_ref(input) || is_back_edge(body_.nodes[input.node], node);
      });
    }
    const bool shares_buffer = node.op == "Identity" || node.op == "Switch" ||
                               is_constant_enter(node) || is_ref_flow(node);
    return shares_buffer && is_ref(node.inputs[0]);
  }

  void lower(NodeId id) {
    if (body_.nodes[id].def == nullptr) return;
    hands_on_ref_[id] = hands_on_ref(body_.nodes[id]);
    if (Node& node = body_.nodes[id]; is_ref_flow(node)) {
      node.op.erase(0, 3);
      node.def = builtin_ops().find(node.op);
    }
    const bool is_merge = flow_of(body_.nodes[id]) == Flow::kMerge;
    std::optional<std::vector<NodeId>> controls;
    for (size_t i = 0; i < body_.nodes[id].inputs.size(); ++i) {
      const Node& node = body_.nodes[id];
      const bool wants_ref =
          hands_on_ref_[id] ? i == 0 || is_merge : is_ref_arg(node.def->signature().inputs, i);
      if (wants_ref || !is_ref(node.inputs[i])) continue;
      const Output ref = node.inputs[i];
      if (!controls) controls = is_merge ? std::vector<NodeId>() : awaited(node);
      const Output value = add_read(ref, *controls);
      body_.nodes[id].inputs[i] = value;
    }
  }

  /// A node reads its refs when it runs, which is after all else that it waits for.
  std::vector<NodeId> awaited(const Node& node) {
    std::vector<NodeId> nodes = node.controls;
    if (has_writes_) {
      for (const Output input : node.inputs) nodes.push_back(input.node);
    }
    // Each read waits for them, so many are gathered to keep the pass linear.
    constexpr size_t kMostRepeated = 4;
    if (nodes.size() <= kMostRepeated) return nodes;
    Node all = make_node("NoOp");
    all.name = node.name;
    all.controls = std::move(nodes);
    return {append(body_, std::move(all)).node};
  }

  Output add_read(Output ref, std::vector<NodeId> controls, Attrs attrs = {}) {
    Node read = make_node("_ReadRef", {ref}, std::move(attrs));
    read.name = body_.nodes[ref.node].name;
    read.controls = std::move(controls);
    return append(body_, std::move(read));
  }

  Body body_;
  std::vector<bool> hands_on_ref_;
  bool has_writes_ = false;
};

}  // namespace

Body read_refs(Body body) { return RefReader(std::move(body)).run(); }

}  // namespace tenon::core
