#include "transforms/fold.h"

#include <algorithm>
#include <array>
#include <optional>
#include <unordered_map>
#include <utility>

#include "graph/custom_gradient.h"
#include "graph/evaluate.h"
#include "graph/op.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "tensor/tensors.h"
#include "transforms/body_builder.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

// How many bytes folding a node may add to a file.
constexpr int64_t kMostGrowth = 1024;
// Waiting for a NoOp or a Const is replaced by waiting for its own control inputs, up to this many.
// The bound keeps the pass linear.
constexpr size_t kMostListedGates = 4;

// Maximum and Minimum are not here: of 0 and -0, they choose by position.
constexpr std::array<std::string_view, 11> kCommutative = {
    "Add",       "AddV2",      "Mul",       "Equal",      "NotEqual",         "LogicalAnd",
    "LogicalOr", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "SquaredDifference"};

/// The control inputs that decide whether a node runs: each must have run, and not have been dead.
using Gates = std::vector<NodeId>;

int64_t stored_bytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::kString) return std::ssize(tensor.bytes());
  int64_t bytes = tensor.size();
  for (const std::string& text : tensor.values<std::string>()) bytes += std::ssize(text);
  return bytes;
}

/// Whether the node is outside every branch and loop and follows no effect, so that waiting for it
/// decides nothing. `earlier` has the answers for the nodes before it.
bool is_plain(const Node& node, const std::vector<bool>& earlier) {
  return node.def != nullptr && !node.fault && flow_of(node) == Flow::kNone &&
         (node.def->effect == Effect::kPure || node.def->effect == Effect::kHandle) &&
         node.controls.empty() &&
         std::ranges::all_of(node.inputs, [&](Output input) { return earlier[input.node]; });
}

/// Spells out all that decides a node's outputs, so that equal nodes have equal keys.
class NodeKeys {
 public:
  /// Nothing if the node has an attribute that cannot be compared. Its tensors must outlive this.
  std::optional<std::string> key_of(const Node& node) {
    key_.clear();
    write(node.op);
    write(node.device);
    std::vector<int64_t> inputs;
    for (const Output input : node.inputs)
      inputs.push_back(int64_t{input.node} << 32 | input.index);
    if (is_commutative(node)) std::ranges::sort(inputs);
    write(inputs);
    write(node.controls);
    for (const AttrSchema& attr : node.def->signature().attrs) {
      const AttrValue& value = node.attr_value(attr.name);
      if (!write_one_of<std::string, int64_t, float, bool, DType, Shape, Tensor>(value)) return {};
    }
    return key_;
  }

 private:
  static bool is_commutative(const Node& node) {
    return std::ranges::find(kCommutative, node.op) != kCommutative.end() &&
           (node.op != "Add" || node.attr<DType>("T") != DType::kString);
  }

  template <class... Types>
  bool write_one_of(const AttrValue& value) {
    return ((write_if<Types>(value) || write_if<std::vector<Types>>(value)) || ...);
  }

  template <class T>
  bool write_if(const AttrValue& value) {
    if (value.holds<T>()) write(value.get<T>());
    return value.holds<T>();
  }

  template <class T>
    requires std::is_scalar_v<T>
  void write(T number) {
    key_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  template <class T>
  void write(const std::vector<T>& list) {
    write(list.size());
    for (const T& item : list) write(item);
  }

  void write(const std::string& text) {
    write(text.size());
    key_ += text;
  }

  void write(const Shape& shape) {
    write(shape.rank());
    for (const int64_t size : shape) write(size);
  }

  void write(const Tensor& tensor) {
    write(tensor.dtype());
    write(tensor.shape());
    if (tensor.dtype() == DType::kString) {
      for (const std::string& text : tensor.values<std::string>()) write(text);
      return;
    }
    const std::string_view bytes(static_cast<const char*>(raw_data(tensor)), tensor.bytes().size());
    write(contents_.try_emplace(bytes, contents_.size()).first->second);
  }

  std::string key_;
  std::unordered_map<std::string_view, size_t> contents_;  // Numbered, so as not to copy weights.
};

class Folder {
 public:
  explicit Folder(Body body)
      : body_(std::move(body)), readers_(body_.nodes.size()), builder_(body_.nodes.size()) {}

  Body run() && {
    for (const Node& node : body_.nodes) {
      for (const Output input : node.inputs) ++readers_[input.node];
    }
    for (const Output result : body_.results) ++readers_[result.node];
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) images_.push_back(image_of(id));
    builder_.connect_back_edges([&](Output old) { return value_of(old); });
    for (Output& result : body_.results) result = value_of(result);
    for (NodeId& effect : body_.effects) effect = images_[effect].node;
    return std::move(builder_).finish(std::move(body_.results), std::move(body_.effects));
  }

 private:
  /// What a node of the old body has become in the new one.
  struct Image {
    NodeId node;
    /// What stands for its outputs, if they are not those of `node`.
    std::vector<Output> outputs = {};
    /// The control inputs that replace a control edge from it.
    Gates gates = {};
    /// How many readers share its outputs. Folding one of them saves only that share of the bytes.
    int64_t sharers = 1;
  };

  Output value_of(Output old) const {
    if (old.node >= std::ssize(images_)) return {};
    const Image& image = images_[old.node];
    return old.index < std::ssize(image.outputs) ? image.outputs[old.index]
                                                 : Output{image.node, old.index};
  }

  Image image_of(NodeId id) {
    const Node& old = body_.nodes[id];
    Node node = old;
    node.controls.clear();
    relocate(node, [&](Output input) { return value_of(input); });
    for (const NodeId control : old.controls) include(node.controls, images_[control].gates);
    if (flow_of(node) != Flow::kMerge) {
      for (const Output input : node.inputs) std::erase(node.controls, input.node);
    }

    Image image{.node = add(std::move(node)), .sharers = std::max<int64_t>(readers_[id], 1)};
    image.gates = gates_of(image.node);
    const Node& added = builder_.node(image.node);
    if (only_hands_on(image.node)) {
      image.outputs = added.inputs;
      image.gates = gates_before(added);
      if (!old.inputs.empty()) {
        image.sharers = std::min(image.sharers * images_[old.inputs[0].node].sharers, kMostSharers);
      }
    } else if (const std::vector<Tensor> values = folded(image.node, old); !values.empty()) {
      const Gates gates = gates_before(added);
      for (const Tensor& value : values) image.outputs.push_back(constant(value, old.name, gates));
      image.gates = gates_of(image.outputs[0].node);
    }
    return image;
  }

  /// Adds the node, and gives the first that is equal to it.
  NodeId add(Node node) {
    std::ranges::sort(node.controls);
    node.controls.erase(std::ranges::unique(node.controls).begin(), node.controls.end());
    const NodeId id = builder_.add(std::move(node));
    const Node& added = builder_.node(id);
    is_plain_.push_back(is_plain(added, is_plain_));
    if (!gives_pure_data(id)) return id;
    std::optional<std::string> key = keys_.key_of(added);
    return key ? firsts_.try_emplace(std::move(*key), id).first->second : id;
  }

  Output constant(const Tensor& value, const std::string& name, const Gates& gates) {
    Node node = make_constant(value);
    node.name = name;
    node.controls = gates;
    return {add(std::move(node)), 0};
  }

  bool gives_pure_data(NodeId id) const {
    for (int32_t i = 0; i < builder_.output_count(id); ++i) {
      if (kObjects.contains(builder_.fact({id, i}).dtype)) return false;
    }
    return can_be_weight(builder_.node(id)) && !keeps_gradient(id);
  }

  /// Whether the node must stay for the sake of its custom gradient. One of constants need not.
  bool keeps_gradient(NodeId id) const {
    return gradient_override(builder_.node(id)) != nullptr && !builder_.is_weight({id, 0});
  }

  bool only_hands_on(NodeId id) const {
    const Node& node = builder_.node(id);
    if (node.fault || !node.controls.empty() || keeps_gradient(id)) return false;
    return node.op == "Identity" || node.op == "Snapshot" ||
           (node.op == "IdentityN" && is_plain_[id]);
  }

  static void include(Gates& gates, const Gates& more) {
    gates.insert(gates.end(), more.begin(), more.end());
  }

  Gates gates_of(NodeId id) const {
    if (is_plain_[id]) return {};
    const Node& node = builder_.node(id);
    const bool only_waits = (node.op == "NoOp" || node.op == "Const") && !node.fault;
    return only_waits && node.controls.size() <= kMostListedGates ? node.controls : Gates{id};
  }

  /// The Switch outputs and effects that must be live for this node to run. A folded node keeps
  /// them as control inputs, so that it stays dead in a branch that is not taken.
  Gates gates_before(const Node& node) {
    Gates gates = node.controls;
    for (Output input : node.inputs) {
      // A Switch runs whichever side it takes, so each side needs an Identity to wait for.
      if (flow_of(builder_.node(input.node)) == Flow::kSwitch) {
        Node side = make_node("Identity", {input});
        side.name = node.name;
        input = {add(std::move(side)), 0};
      }
      include(gates, gates_of(input.node));
    }
    return gates;
  }

  /// The outputs of a node that constants should replace, or nothing.
  std::vector<Tensor> folded(NodeId id, const Node& old) const {
    const Node& node = builder_.node(id);
    if (node.op == "Const" || !gives_pure_data(id)) return {};
    int64_t allowance = kMostGrowth;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Tensor& value = builder_.fact(node.inputs[i]).value;
      if (builder_.node(node.inputs[i].node).op == "Const" && value.is_valid()) {
        allowance += stored_bytes(value) / images_[old.inputs[i].node].sharers;
      }
    }
    std::vector<Tensor> values;
    try {
      values = known_outputs(id, allowance);
    } catch (const Error&) {
      return {};  // The node raises the error itself, if it ever runs.
    }
    for (const Tensor& value : values) allowance -= stored_bytes(value);
    return allowance >= 0 ? values : std::vector<Tensor>();
  }

  /// Nothing if an output is not known, or has more than `most_elements`.
  std::vector<Tensor> known_outputs(NodeId id, int64_t most_elements) const {
    const Node& node = builder_.node(id);
    // A session computes half types through float32, which `evaluate` does not.
    const auto is_computable = [&](const Fact& fact) {
      return node.def->native_halves || !kHalves.contains(fact.dtype);
    };
    std::vector<Tensor> outputs;
    bool can_evaluate = true;
    for (int32_t i = 0; i < builder_.output_count(id); ++i) {
      const Fact& fact = builder_.fact({id, i});
      if (fact.shape.element_count() > most_elements) return {};
      can_evaluate &= is_computable(fact);
      outputs.push_back(fact.value);
    }
    if (std::ranges::all_of(outputs, &Tensor::is_valid)) return outputs;

    std::vector<Tensor> inputs;
    for (const Output input : node.inputs) {
      const Fact& fact = builder_.fact(input);
      can_evaluate &= is_computable(fact) && fact.value.is_valid();
      inputs.push_back(fact.value);
    }
    return can_evaluate ? evaluate(node, std::move(inputs)) : std::vector<Tensor>();
  }

  static constexpr int64_t kMostSharers = int64_t{1} << 31;

  Body body_;
  std::vector<int> readers_;
  std::vector<Image> images_;

  BodyBuilder builder_;
  std::vector<bool> is_plain_;
  NodeKeys keys_;
  std::unordered_map<std::string, NodeId> firsts_;
};

}  // namespace

Body fold(Body body) { return Folder(std::move(body)).run(); }

Body drop_idle_controls(Body body) {
  std::vector<bool> plain;
  for (Node& node : body.nodes) {
    std::erase_if(node.controls, [&](NodeId control) -> bool { return plain[control]; });
    plain.push_back(is_plain(node, plain));
  }
  return prune(std::move(body));
}

}  // namespace tenon::core
