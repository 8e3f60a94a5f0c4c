#include "transforms/rewrite.h"

#include <algorithm>
#include <utility>

#include "graph/custom_gradient.h"
#include "ops/registry.h"
#include "transforms/node_kinds.h"

namespace tenon::core {

const Node* Rewrite::absorbable(Output output, std::string_view op) const {
  const Node& node = producer(output);
  if (node.op != op || node.fault || output.index != 0 || reader_counts_[output.node] != 1 ||
      gradient_override(node) != nullptr) {
    return nullptr;
  }
  wait_as(node);
  return &node;
}

Output Rewrite::add(std::string_view op, std::vector<Output> inputs, Attrs attrs) {
  return add(make_node(op, std::move(inputs), std::move(attrs)));
}

Output Rewrite::add_after(std::string_view op, std::vector<Output> inputs, Attrs attrs,
                          std::vector<NodeId> controls) {
  Node node = make_node(op, std::move(inputs), std::move(attrs));
  node.controls = std::move(controls);
  return add(std::move(node));
}

Output Rewrite::add(Node node) {
  node.name = name_;
  // The count of an existing node stays, since the new reader replaces an old one.
  for (const Output input : node.inputs)
    reader_counts_[input.node] += input.node >= first_new_ ? 1 : 0;
  reader_counts_.push_back(0);
  return {builder_.add(std::move(node)), 0};
}

Output Rewrite::constant(const Tensor& value) { return add(make_constant(value)); }

Output Rewrite::constant(const Tensor& value, Output neighbour) {
  Node node = make_constant(value);
  node.controls = {add("Identity", {neighbour}).node};
  return add(std::move(node));
}

void Rewrite::discard(Output input) { controls_.push_back(add("Identity", {input}).node); }

class RuleDriver {
 public:
  RuleDriver(Body body, std::span<const Rule> rules)
      : body_(std::move(body)),
        rules_(rules),
        readers_(body_.nodes.size()),
        rewrite_(body_.nodes.size()) {}

  Body run() && {
    count_readers();
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) copy(id);
    rewrite_.builder_.connect_back_edges([&](Output old) { return copy_of(old); });
    for (Output& result : body_.results) result = copy_of(result);
    for (NodeId& effect : body_.effects) effect = copies_[effect].node;
    body_.nodes = std::vector<Node>();  // Frees them before the new ones are laid out.
    return std::move(rewrite_.builder_).finish(std::move(body_.results), std::move(body_.effects));
  }

 private:
  struct Readers {
    int count = 0;
    bool read_first_output_only = true;
  };

  void count_readers() {
    const auto count = [&](Output output) {
      ++readers_[output.node].count;
      readers_[output.node].read_first_output_only &= output.index == 0;
    };
    for (const Node& node : body_.nodes) {
      for (const Output input : node.inputs) count(input);
      for (const NodeId control : node.controls) count({control, kControlEdge});
    }
    for (const Output result : body_.results) count(result);
    for (const NodeId effect : body_.effects) count({effect, kControlEdge});
  }

  Output copy_of(Output output) const {
    if (output.node >= std::ssize(copies_)) return {};
    return output.index == 0 ? copies_[output.node]
                             : Output{copies_[output.node].node, output.index};
  }

  void copy(NodeId id) {
    Node& node = body_.nodes[id];
    relocate(node, [&](Output old) { return copy_of(old); });
    rewrite_.reader_counts_.push_back(0);
    Output result{rewrite_.builder_.add(std::move(node)), 0};
    if (readers_[id].read_first_output_only && !rewrite_.is_weight(result)) {
      result = replacement(rewrite_.producer(result)).value_or(result);
    }
    rewrite_.reader_counts_[result.node] += readers_[id].count;
    copies_.push_back(result);
  }

  std::optional<Output> replacement(const Node& node) {
    for (const Rule& rule : rules_) {
      if (rule.op != node.op || node.fault || gradient_override(node) != nullptr) continue;
      rewrite_.first_new_ = rewrite_.builder_.size();
      rewrite_.guarded_.clear();
      rewrite_.name_ = node.name;
      rewrite_.controls_ = node.controls;
      const std::optional<Output> value = rule.apply(rewrite_, node);
      if (value) return with_controls(*value);
    }
    return std::nullopt;
  }

  Output with_controls(Output value) {
    std::vector<NodeId>& controls = rewrite_.controls_;
    if (controls.empty()) return value;
    std::sort(controls.begin(), controls.end());
    controls.erase(std::unique(controls.begin(), controls.end()), controls.end());
    for (const NodeId guarded : rewrite_.guarded_)
      rewrite_.builder_.edit(guarded).controls = controls;
    if (value.node >= rewrite_.first_new_ && !rewrite_.is_weight(value)) {
      rewrite_.builder_.edit(value.node).controls = controls;
      return value;
    }
    Node gate = make_node("Identity", {value});
    gate.controls = controls;
    return rewrite_.add(std::move(gate));
  }

  Body body_;
  std::span<const Rule> rules_;
  std::vector<Readers> readers_;
  std::vector<Output> copies_;  // What stands for each node's first output.
  Rewrite rewrite_;
};

Body apply_rules(Body body, std::span<const Rule> rules) {
  const auto has_rule = [&](const Node& node) {
    return std::any_of(rules.begin(), rules.end(),
                       [&](const Rule& rule) { return rule.op == node.op; });
  };
  if (std::none_of(body.nodes.begin(), body.nodes.end(), has_rule)) return body;
  return RuleDriver(std::move(body), rules).run();
}

}  // namespace tenon::core
