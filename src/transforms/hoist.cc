#include "transforms/hoist.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "graph/custom_gradient.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "transforms/body_builder.h"
#include "transforms/node_kinds.h"
#include "transforms/unwritten_variables.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

/// The control inputs that decide whether a node runs, as sorted nodes of the new body. Each is an
/// effect or a part of control flow, and must have run without being dead.
using Gates = std::vector<NodeId>;

// More than this many are gathered under a NoOp, so that the pass stays linear.
constexpr size_t kMostGates = 4;

/// What a tensor of the old body has become: a value, and the gates that its consumers must wait
/// for as well.
struct Source {
  Output value = {};
  Gates gates = {};

  /// Whether it lies in a branch that is never taken.
  bool is_dead() const { return value.node == kNoNode; }
};

/// What a node of the old body has become.
struct Image {
  bool is_dead = false;
  /// The outputs are this node's, and their consumers wait for `gates`, unless `outputs` lists
  /// them.
  NodeId node = kNoNode;
  std::vector<Source> outputs = {};
  Gates gates = {};
  /// The control inputs that replace a control edge from the old node.
  Gates control = {};

  bool has_only_node() const {
    return !is_dead && outputs.empty() && gates.empty() && control.empty();
  }
};

/// A value for each node, where most have the default one and then take only four bytes.
template <class T>
class SparseColumn {
 public:
  const T& operator[](NodeId id) const {
    return values_[id < std::ssize(positions_) ? positions_[id] : 0];
  }
  void set(NodeId id, T value) {
    if (id >= std::ssize(positions_)) positions_.resize(id + 1);
    positions_[id] = static_cast<int32_t>(values_.size());
    values_.push_back(std::move(value));
  }

 private:
  std::vector<int32_t> positions_;
  std::deque<T> values_ = std::deque<T>(1);
};

void include(Gates& gates, const Gates& more) {
  gates.insert(gates.end(), more.begin(), more.end());
}

void sort_gates(Gates& gates) {
  std::sort(gates.begin(), gates.end());
  gates.erase(std::unique(gates.begin(), gates.end()), gates.end());
}

bool only_hands_on(const Node& node, size_t input_count) {
  if (node.op == "IdentityN" || node.op == "NoOp") return true;
  return input_count == 1 &&
         (node.op == "Identity" || node.op == "Snapshot" || node.op == "StopGradient" ||
          node.op == "PreventGradient" || node.op == "PlaceholderWithDefault");
}

/// Whether it makes any difference that the node has run, beyond its outputs.
bool is_gate(const Node& node) {
  return node.def == nullptr || node.fault || flow_of(node) != Flow::kNone ||
         (node.def->effect != Effect::kPure && node.def->effect != Effect::kHandle);
}

class Hoister {
 public:
  Hoister(Body body, Tables tables)
      : body_(std::move(body)),
        unwritten_reads_(find_unwritten_reads(body_, tables == Tables::kHoist)),
        is_result_(body_.nodes.size()),
        builder_(body_.nodes.size()) {}

  Body run() && {
    for (const Output result : body_.results) is_result_[result.node] = true;
    copies_.reserve(body_.nodes.size());
    for (NodeId id = 0; id < std::ssize(body_.nodes); ++id) {
      name_ = body_.nodes[id].name;
      Image image = image_of(id);
      copies_.push_back(image.node);
      if (!image.has_only_node()) images_.set(id, std::move(image));
    }
    builder_.connect_back_edges([&](Output old) { return materialize(old); });
    std::vector<Output> results;
    for (const Output result : body_.results) {
      name_ = body_.nodes[result.node].name;
      results.push_back(materialize(result));
    }
    Gates effects;
    for (const NodeId effect : body_.effects) {
      // A target runs even if it is pure, since it may have been asked for to see whether it fails.
      if (copies_[effect] != kNoNode) effects.push_back(runnable(copies_[effect]));
      include(effects, images_[effect].control);
    }
    body_ = {};
    return std::move(builder_).finish(std::move(results), std::move(effects));
  }

 private:
  Source source_of(Output old) const {
    const Image& image = images_[old.node];
    if (image.is_dead) return {};
    if (image.outputs.empty() && copies_[old.node] != kNoNode) {
      return {{copies_[old.node], old.index}, image.gates};
    }
    if (old.index >= std::ssize(image.outputs)) {
      fail("{} has no output {}", describe(body_.nodes[old.node]), old.index);
    }
    return image.outputs[old.index];
  }

  /// Adds a node that waits for `gates`, but for those that its inputs imply.
  NodeId emit(Node node, Gates gates = {}) {
    Gates implied;
    const Flow flow = flow_of(node);
    const bool waits_for_all = flow != Flow::kMerge && flow != Flow::kControlTrigger;
    for (const Output input : node.inputs) {
      if (waits_for_all) include(implied, gates_before(input));
    }
    sort_gates(gates);
    sort_gates(implied);
    node.controls.clear();
    std::set_difference(gates.begin(), gates.end(), implied.begin(), implied.end(),
                        std::back_inserter(node.controls));
    include(implied, gates);

    if (node.name.empty()) node.name = name_;
    // A plan is never differentiated, and the mark would keep the node from being fused.
    node.attrs.erase(kGradientOpType);
    const NodeId id = builder_.add(std::move(node));
    Gates leading = is_gate(builder_.node(id)) ? Gates{id} : bound(std::move(implied));
    if (!leading.empty()) leading_gates_.set(id, std::move(leading));
    return id;
  }

  /// Adds a node that is itself a gate, whatever its op.
  NodeId add(Node node) {
    if (node.name.empty()) node.name = name_;
    const NodeId id = builder_.add(std::move(node));
    leading_gates_.set(id, {id});
    return id;
  }

  /// The same gates, in a list of at most `kMostGates`.
  Gates bound(Gates gates) {
    sort_gates(gates);
    if (gates.size() <= kMostGates) return gates;
    Node all = make_node("NoOp");
    all.controls = std::move(gates);
    return {add(std::move(all))};
  }

  /// The gates that must be live for a tensor of the new body to be live.
  Gates gates_before(Output value) {
    if (flow_of(builder_.node(value.node)) != Flow::kSwitch) return leading_gates_[value.node];
    // A Switch runs whichever side it takes, so each side needs an Identity to wait for.
    const auto [side, is_new] = switch_sides_.try_emplace({value.node, value.index});
    if (is_new) side->second = add(make_node("Identity", {value}));
    return {side->second};
  }

  /// A tensor that is dead unless the source's gates are live, for a Merge or a result, which
  /// cannot take them as control inputs. `dtype` is for one that is always dead, and matters only
  /// where a consumer checks it.
  Output materialize(Output old, DType dtype = DType::kBool) {
    const Source source = source_of(old);
    if (source.is_dead()) return {add(make_node("_Dead", {}, {{"T", dtype}})), 0};
    if (source.gates.empty()) return source.value;
    Node identity = make_node("Identity", {source.value});
    identity.controls = source.gates;
    return {add(std::move(identity)), 0};
  }

  /// A weight's error is raised only by a step that reads it. So a target that is a weight gets an
  /// Identity that runs in every run.
  NodeId runnable(NodeId target) {
    if (!builder_.is_weight({target, 0})) return target;
    if (builder_.output_count(target) == 0) return add(make_node("NoOp"));
    Node reader = make_node("Identity", {{target, 0}});
    reader.controls = {add(make_node("NoOp", {}))};
    return add(std::move(reader));
  }

  Image image_of(NodeId id) {
    Node& old = body_.nodes[id];
    const Flow flow = old.fault ? Flow::kNone : flow_of(old);
    const bool outlives_dead_inputs = flow_of(old) == Flow::kMerge || flow == Flow::kControlTrigger;
    Gates gates;
    for (const NodeId control : old.controls) {
      if (images_[control].is_dead && !outlives_dead_inputs) return {.is_dead = true};
      include(gates, images_[control].control);
    }
    if (flow_of(old) == Flow::kMerge) return merge_image(id, std::move(gates));

    std::vector<Output> inputs = std::move(old.inputs);
    for (Output& input : inputs) {
      const Source source = source_of(input);
      if (source.is_dead()) return {.is_dead = true};
      input = source.value;
      include(gates, source.gates);
    }
    if (!old.fault && only_hands_on(old, inputs.size())) return bypassed(inputs, std::move(gates));
    if (!old.fault && checks_known_shape(old, inputs)) return bypassed(inputs, std::move(gates));
    if (!old.fault && unwritten_reads_[id] != kNoNode) {
      Image value =
          variable_image(old, inputs[0], body_.nodes[unwritten_reads_[id]], std::move(gates));
      return old.op == "ResourceGather" ? lookup_image(value, inputs[1]) : value;
    }
    if (const std::shared_ptr<Weight> weight = constant_weight(old)) {
      Node source = make_node("_ConstantWeight", {}, {{"value", old.attr_value("value")}});
      return weight_image(emit_read(std::move(source), f32, weight->shape()), gates);
    }
    // Messages name the results and the nodes of control flow, and reads look up their variables.
    const bool is_needed_later = is_result_[id] || flow != Flow::kNone || is_variable(old);
    Node node = is_needed_later ? Node(old) : std::move(old);
    node.inputs = std::move(inputs);
    if (flow == Flow::kSwitch && node.inputs.size() == 2) return switch_image(node, gates);

    const bool reads_weights = std::all_of(node.inputs.begin(), node.inputs.end(),
                                           [&](Output input) { return builder_.is_weight(input); });
    if (reads_weights && can_be_weight(node)) return weight_image(emit(std::move(node)), gates);
    const NodeId copy = emit(std::move(node), std::move(gates));
    const Node& added = builder_.node(copy);
    if (reads_weights && is_constant_enter(added) && !added.fault) {
      return {.outputs = {{added.inputs[0], {copy}}}, .control = {copy}};
    }
    return {.node = copy, .control = leading_gates_[copy]};
  }

  /// Whether the node is an EnsureShape of a weight that has that shape. It would hide the weight
  /// from the product that packs it.
  bool checks_known_shape(const Node& node, const std::vector<Output>& inputs) const {
    const AttrValue* ensured = node.op == "EnsureShape" ? node.attrs.find("shape") : nullptr;
    if (ensured == nullptr || !ensured->holds<Shape>() || inputs.size() != 1) return false;
    const Shape& known = builder_.fact(inputs[0]).shape;
    return builder_.is_weight(inputs[0]) && known.is_known() &&
           compatible(known, ensured->get<Shape>());
  }

  /// Adds a node that gives a `Weight`, and a read of its raw elements. Products that pack the
  /// weight bypass the read.
  NodeId emit_read(Node source, DType dtype, const Shape& shape) {
    const Output weight{emit(std::move(source)), 0};
    return emit(make_node("_ReadWeight", {weight}, {{"dtype", dtype}, {"shape", shape}}));
  }

  Image weight_image(NodeId weight, const Gates& gates) {
    const Gates bounded = bound(gates);
    return {.node = weight, .gates = bounded, .control = bounded};
  }

  /// The image of a node whose outputs are `values`, all of which it waits for.
  Image bypassed(const std::vector<Output>& values, Gates gates) {
    Gates control = gates;
    for (const Output value : values) include(control, gates_before(value));
    Image image{.control = bound(std::move(control))};
    gates = values.size() > 1 ? image.control : bound(std::move(gates));
    for (const Output value : values) image.outputs.push_back({value, gates});
    return image;
  }

  Image variable_image(const Node& read, Output handle, const Node& variable, Gates gates) {
    const Fact& fact = builder_.fact(handle);
    const Shape& shape = read.op == "_ReadRef" ? fact.shape : fact.held_shape;
    const AttrValue* stated = read.find_attr("dtype");
    const DType dtype = stated != nullptr ? stated->get<DType>() : fact.dtype;
    const auto& shared_name = variable.attr<std::string>("shared_name");
    include(gates, gates_before(handle));
    // Reads share a node, so that a run sees one value though another thread assigns meanwhile.
    const std::string key = variable_key(variable);
    const auto [weight, is_new] = weights_.try_emplace({key, dtype, to_string(shape)});
    if (is_new) {
      Node source = make_node("_Weight", {},
                              {{"dtype", dtype},
                               {"shape", shape},
                               {"key", key},
                               {"shared_name", shared_name.empty() ? variable.name : shared_name}});
      weight->second = emit_read(std::move(source), dtype, shape);
    }
    return weight_image(weight->second, gates);
  }

  Image lookup_image(const Image& table, Output indices) {
    const Output axis{emit(make_constant(Tensor::scalar(0))), 0};
    Node lookup = make_node("GatherV2", {{table.node, 0}, indices, axis});
    if (builder_.is_weight(indices)) return weight_image(emit(std::move(lookup)), table.gates);
    const NodeId copy = emit(std::move(lookup), table.gates);
    return {.node = copy, .control = leading_gates_[copy]};
  }

  Image switch_image(const Node& node, Gates gates) {
    const Output data = node.inputs[0];
    const Tensor& predicate = builder_.fact(node.inputs[1]).value;
    if (predicate.dtype() == DType::kBool && predicate.rank() == 0) {
      include(gates, gates_before(node.inputs[1]));
      Image image = bypassed({data}, std::move(gates));
      image.outputs.insert(predicate.item<bool>() ? image.outputs.begin() : image.outputs.end(),
                           Source{});
      return image;
    }
    const NodeId copy = emit(node, std::move(gates));
    Image image{.node = copy, .control = {copy}};
    if (builder_.is_weight(data)) {
      image.outputs = {{data, gates_before({copy, 0})}, {data, gates_before({copy, 1})}};
    }
    return image;
  }

  Image merge_image(NodeId id, Gates gates) {
    Node node = body_.nodes[id];
    std::vector<int32_t> live;
    bool has_back_edge = false;
    for (int32_t i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i].node > id) {
        has_back_edge = true;
      } else if (!source_of(node.inputs[i]).is_dead()) {
        live.push_back(i);
      }
    }
    if (live.empty() && !node.inputs.empty() && !node.fault) return {.is_dead = true};
    if (live.size() == 1 && !has_back_edge && gates.empty() && !node.fault) {
      const Source only = source_of(node.inputs[live[0]]);
      Image image = bypassed({only.value}, only.gates);
      image.outputs.push_back({{emit(make_constant(Tensor::scalar(live[0]))), 0}, image.control});
      return image;
    }

    const DType dtype =
        live.empty() ? DType::kBool : builder_.fact(source_of(node.inputs[live[0]]).value).dtype;
    node.controls.clear();
    relocate(node, [&](Output old) { return old.node > id ? Output{} : materialize(old, dtype); });
    const NodeId copy = emit(std::move(node), std::move(gates));
    return {.node = copy, .control = {copy}};
  }

  Body body_;
  std::vector<NodeId> unwritten_reads_;
  std::vector<bool> is_result_;
  std::vector<NodeId> copies_;  // For each old node, its image's `node`,
  SparseColumn<Image> images_;  // and the image itself if there is more to it.
  std::string name_;            // Of the current old node, for the new nodes that have none.

  BodyBuilder builder_;
  /// For each new node: itself if it is a gate, else those before it.
  SparseColumn<Gates> leading_gates_;
  /// By a variable's key, and the dtype and shape that it is read as.
  std::map<std::tuple<std::string, DType, std::string>, NodeId> weights_;
  std::map<std::pair<NodeId, int32_t>, NodeId> switch_sides_;
};

}  // namespace

Body hoist_weights(Body body, Tables tables) { return Hoister(std::move(body), tables).run(); }

}  // namespace tenon::core
