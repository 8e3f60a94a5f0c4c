#include "models/training_graph.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include "graph/op.h"
#include "models/dominators.h"
#include "models/open_inputs.h"
#include "ops/flow/control.h"
#include "ops/state/variable.h"
#include "tensor/tensors.h"

namespace tenon::core {
namespace {

using Flags = std::vector<bool>;
using Place = std::pair<NodeId, int32_t>;

bool op_is(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op) != ops.end();
}

/// A sampled softmax starts by drawing classes to set against the labels.
bool is_loss_op(const Node& node) {
  return node.op.ends_with("CrossEntropyWithLogits") || node.op.starts_with("CTCLoss") ||
         node.op.ends_with("CandidateSampler");
}

/// An op that only a backward pass or an optimiser has.
bool is_gradient_op(const Node& node) {
  const std::string_view op = node.op;
  return op.ends_with("Grad") || op.ends_with("BackpropFilter") || op.starts_with("Apply") ||
         op.starts_with("SparseApply") || op.starts_with("ResourceApply") ||
         op.starts_with("ResourceSparseApply");
}

bool is_lookup_op(const Node& node) {
  return op_is(node, {"Gather", "GatherV2", "ResourceGather"});
}

/// An op that has weights if it is a part of a model, and that no optimiser is built from.
bool is_layer_op(const Node& node) {
  return is_lookup_op(node) || node.op.starts_with("BatchMatMul") ||
         op_is(node, {"MatMul", "Einsum", "BiasAdd", "Conv2D", "Conv3D", "Conv2DBackpropInput",
                      "DepthwiseConv2dNative"});
}

bool reads_only_shape(const Node& node) {
  return op_is(node, {"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"});
}

bool is_scalar_one(const Node& node) {
  const bool is_small_constant =
      node.op == "Const" && !node.fault && constant_weight(node) == nullptr;
  const AttrValue* value = is_small_constant ? node.attrs.find("value") : nullptr;
  if (value == nullptr || !value->holds<Tensor>()) return false;
  const auto& tensor = value->get<Tensor>();
  return tensor.rank() == 0 && kFloating.contains(tensor.dtype()) &&
         cast(tensor, DType::kFloat64).item<double>() == 1;
}

class TrainingFinder {
 public:
  TrainingFinder(const Graph& graph, const Topology& topology)
      : graph_(graph), topology_(topology) {}

  std::optional<Training> find() {
    has_data_ = by_value([&](NodeId id) {
      // A saver's file name has a default too.
      return is_source(id) ||
             (has_default(graph_[id]) && graph_.dtype_of({id, 0}) != DType::kString);
    });
    find_backward_pass();
    const bool is_trained = std::ranges::count(is_backward_, true) > 0;
    if (!is_trained && !any_node([&](NodeId id) { return may_score(id); })) return std::nullopt;
    find_layers(is_trained);
    dominators_ = Dominators(graph_, topology_, is_model_, is_layer_);

    // A lookup by the labels is a part of some losses, such as a CRF's and a sampled softmax.
    Flags compares = nodes_that_read_labels(true);
    if (std::ranges::count(compares, true) == 0) compares = nodes_that_read_labels(false);
    std::vector<Output> entries = entries_into(compares);
    if (!is_trained && entries.empty()) return std::nullopt;
    if (entries.empty()) entries = entries_into(nodes_that_compare_with_inputs());
    if (entries.empty()) entries = generated_examples();
    if (entries.empty()) entries = last_layers();

    Training training{.predictions = common_sources(entries)};
    training.refinements = refinements_of(training.predictions, entries);
    training.is_for_inference = nodes_for_inference(training.predictions);
    training.is_evident =
        is_trained || any_node([&](NodeId id) { return scores(id) && is_for_training_[id]; });
    return training;
  }

 private:
  bool is_source(NodeId id) const {
    return is_placeholder(graph_[id]) || reads_pipeline(graph_[id]);
  }

  bool any_node(Topology::Test test) const {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (test(id)) return true;
    }
    return false;
  }

  bool reads(NodeId id, Topology::Test test) const {
    return std::ranges::any_of(
        graph_[id].inputs, [&](Output input) { return input.node != kNoNode && test(input.node); });
  }

  /// Whether the node computes a loss or an accuracy.
  bool scores(NodeId id) const {
    const Node& node = graph_[id];
    return is_loss_op(node) || node.op.starts_with("InTopK") ||
           (node.op == "Equal" && reads(id, [&](NodeId in) { return graph_[in].op == "ArgMax"; }));
  }

  /// The same, or a step of a loss that is written by hand, which a model may take too.
  bool may_score(NodeId id) const { return scores(id) || op_is(graph_[id], {"Mean", "Sum"}); }

  /// The nodes whose values vary with those of the starts, and not merely with their shapes.
  Flags by_value(Topology::Test is_start) const {
    return topology_.descendants(is_start,
                                 [&](NodeId id) { return !reads_only_shape(graph_[id]); });
  }

  Flags all_after(Topology::Test is_start) const {
    return topology_.descendants(is_start, [](NodeId) { return true; }, Topology::Edges::kAll);
  }

  /// For each node that only hands on a variable or its value, that variable.
  std::vector<NodeId> variables_behind() const {
    std::vector<NodeId> behind(graph_.size(), kNoNode);
    for (const NodeId id : topology_.order()) {
      const Node& node = graph_[id];
      const bool hands_on = op_is(node, {"Identity", "ReadVariableOp"}) ||
                            flow_of(node) == Flow::kSwitch || flow_of(node) == Flow::kEnter;
      if (is_variable(node)) behind[id] = id;
      if (hands_on && !node.inputs.empty() && node.inputs[0].node != kNoNode) {
        behind[id] = behind[node.inputs[0].node];
      }
    }
    return behind;
  }

  /// A model fills tensors with ones too, as for a dropout mask. Those lead into the first use of
  /// some variable, which a gradient never does, or into no update.
  void find_backward_pass() {
    const std::vector<NodeId> behind = variables_behind();
    Flags is_used(graph_.size());
    Flags is_first_use(graph_.size());
    for (const NodeId id : topology_.order()) {
      if (!is_layer_op(graph_[id])) continue;
      for (const Output input : graph_[id].inputs) {
        const NodeId variable = input.node != kNoNode ? behind[input.node] : kNoNode;
        if (variable == kNoNode || is_used[variable]) continue;
        is_used[variable] = true;
        is_first_use[id] = true;
      }
    }
    const auto updated_by = [&](NodeId id) {
      const Node& node = graph_[id];
      const bool writes =
          node.def != nullptr ? node.def->effect == Effect::kWrite : is_gradient_op(node);
      const bool has_target = !node.inputs.empty() && node.inputs[0].node != kNoNode;
      return writes && has_target ? behind[node.inputs[0].node] : kNoNode;
    };
    const Flags is_early =
        topology_.data_ancestors([&](NodeId id) -> bool { return is_first_use[id]; });
    const Flags is_applied = topology_.data_ancestors(
        [&](NodeId id) { return has_data_[id] && updated_by(id) != kNoNode; });
    const auto starts_gradient = [&](NodeId id) {
      const Node& node = graph_[id];
      const bool fills_ones = node.op == "Fill" && node.inputs.size() == 2 &&
                              node.inputs[1].node != kNoNode &&
                              is_scalar_one(graph_[node.inputs[1].node]);
      return is_applied[id] && !is_early[id] && (fills_ones || is_gradient_op(node));
    };
    is_backward_ = all_after(starts_gradient);

    // A count of steps only waits for the gradients. A trained variable is computed from them,
    // perhaps by way of a slot that is written and read back.
    const auto any = [](NodeId) { return true; };
    const Flags has_gradient = topology_.descendants(starts_gradient, any);
    const auto reads_back = [&](NodeId id) {
      return behind[id] != kNoNode && std::ranges::any_of(graph_[id].controls, [&](NodeId write) {
               return write != kNoNode && has_gradient[write] && updated_by(write) == behind[id];
             });
    };
    const Flags is_step =
        topology_.descendants([&](NodeId id) { return has_gradient[id] || reads_back(id); }, any);
    is_trained_variable_.resize(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const NodeId variable = is_step[id] ? updated_by(id) : kNoNode;
      if (variable != kNoNode) is_trained_variable_[variable] = true;
    }
  }

  /// Without a backward pass to show which tensors are trained, any may be.
  void find_layers(bool is_trained) {
    const auto is_parameter = [&](NodeId id) -> bool {
      if (is_trained) return is_trained_variable_[id];
      return is_variable(graph_[id]) || graph_[id].op == "Const";
    };
    // A sum over weights is a penalty that is added to the loss.
    const Flags is_weight = topology_.descendants(is_parameter, [&](NodeId id) {
      const Node& node = graph_[id];
      return !has_data_[id] && !reads_only_shape(node) && !op_is(node, {"L2Loss", "Sum", "Mean"});
    });
    const Flags follows_loss = all_after([&](NodeId id) { return is_loss_op(graph_[id]); });
    is_layer_.resize(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      is_layer_[id] = has_data_[id] && !is_backward_[id] && !follows_loss[id] &&
                      (is_trained || is_layer_op(graph_[id])) &&
                      flow_of(graph_[id]) == Flow::kNone &&
                      reads(id, [&](NodeId input) -> bool { return is_weight[input]; });
    }
    is_model_ = by_value([&](NodeId id) -> bool { return is_layer_[id]; });
    leads_to_layer_ = topology_.data_ancestors([&](NodeId id) -> bool { return is_layer_[id]; });
  }

  /// An input is a label unless it reaches a layer, tells CTC the lengths, or has no part in
  /// training.
  Flags nodes_that_read_labels(bool lookups_count) const {
    const Flags is_model_part = topology_.data_ancestors([&](NodeId id) {
      const bool may_look_up = is_lookup_op(graph_[id]) || op_is(graph_[id], {"If", "StatelessIf"});
      return is_layer_[id] && (lookups_count || !may_look_up);
    });
    // The loss itself has no part in its gradient, but it is computed from tensors that have.
    const Flags is_scored =
        topology_.data_ancestors([&](NodeId id) { return is_backward_[id] || may_score(id); });
    std::set<Place> features;
    std::set<Place> labels;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_[id];
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const auto [source, index] = node.inputs[i];
        if (source == kNoNode || !is_source(source)) continue;
        constexpr size_t kCtcLengths = 3;
        if (is_model_part[id] || (is_loss_op(node) && i == kCtcLengths)) {
          features.emplace(source, index);
        } else if (is_scored[id] && !is_gradient_op(node)) {
          labels.emplace(source, index);
        }
      }
    }
    Flags is_reader(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      is_reader[id] =
          !is_backward_[id] && std::ranges::any_of(graph_[id].inputs, [&](Output input) {
            const Place place{input.node, input.index};
            return labels.contains(place) && !features.contains(place);
          });
    }
    // A learning rate reaches the backward pass alone.
    const Flags meets_model =
        topology_.data_ancestors([&](NodeId id) { return is_model_[id] && !is_backward_[id]; });
    const bool has_labels = any_node([&](NodeId id) { return is_reader[id] && meets_model[id]; });
    return has_labels ? is_reader : Flags(graph_.size());
  }

  /// An autoencoder's loss compares the model's result with its input.
  Flags nodes_that_compare_with_inputs() const {
    Flags compares(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      compares[id] = op_is(graph_[id], {"Sub", "SquaredDifference", "Mul"}) && is_model_[id] &&
                     !leads_to_layer_[id] && !is_backward_[id] &&
                     reads(id, [&](NodeId input) { return is_raw_data(input); });
    }
    return compares;
  }

  bool is_raw_data(NodeId id) const { return has_data_[id] && !is_model_[id]; }

  /// Marks all that follows the comparisons as being for training, and gives the model's tensors
  /// that it reads.
  std::vector<Output> entries_into(const Flags& compares) {
    is_for_training_ = all_after(
        [&](NodeId id) { return compares[id] || is_backward_[id] || is_loss_op(graph_[id]); });
    std::vector<Output> entries;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_for_training_[id] || is_backward_[id] || reads_only_shape(graph_[id])) continue;
      const bool adds_penalty = op_is(graph_[id], {"Add", "AddV2", "AddN", "Sub"}) &&
                                !reads(id, [&](NodeId input) { return is_raw_data(input); });
      for (const Output read : graph_[id].inputs) {
        const Output input = outside_branches(read);
        if (adds_penalty || !is_offered(input)) continue;
        // TensorFlow flattens the logits for its losses.
        const bool is_flattened = is_loss_op(graph_[id]) && graph_[input.node].op == "Reshape" &&
                                  is_offered(dominators_.of(input.node));
        entries.push_back(is_flattened ? dominators_.of(input.node) : input);
      }
    }
    return entries;
  }

  /// A loss that is computed in a branch or a loop reads a tensor that was passed into it.
  Output outside_branches(Output tensor) const {
    if (tensor.node == kNoNode || is_for_training_[tensor.node]) return tensor;
    for (int step = 0; step < Dominators::kMostSteps && tensor.node != kNoNode &&
                       topology_.is_nested(tensor.node);
         ++step) {
      tensor = dominators_.of(tensor.node);
    }
    return tensor;
  }

  bool is_offered(Output tensor) const {
    return tensor.node != kNoNode && is_model_[tensor.node] && !is_for_training_[tensor.node] &&
           !topology_.is_nested(tensor.node);
  }

  /// Without what a layer computed on the way to the predictions and then left unused, such as the
  /// whole sequence of a recurrent layer that gives only its last step.
  Flags nodes_for_inference(const std::vector<Output>& predictions) const {
    Flags is_prediction(graph_.size());
    NodeId last = kNoNode;
    for (const Output prediction : predictions) {
      is_prediction[prediction.node] = true;
      last = std::max(last, prediction.node);
    }
    const auto predicts = [&](NodeId id) -> bool { return is_prediction[id]; };
    const Flags is_on_the_way = topology_.data_ancestors(predicts);
    const Flags branches_off =
        by_value([&](NodeId id) { return is_layer_[id] && is_on_the_way[id]; });
    const Flags refines = by_value(predicts);
    Flags result(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      result[id] = is_offered({id, 0}) && (refines[id] || !branches_off[id] || id > last);
    }
    return result;
  }

  /// A GAN's discriminator applies the same weights to real examples and to generated ones.
  std::vector<Output> generated_examples() const {
    const std::vector<NodeId> behind = variables_behind();
    std::set<NodeId> reads_real;
    std::multimap<NodeId, Output> others;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const std::vector<Output>& inputs = graph_[id].inputs;
      if (!is_layer_[id] || inputs.size() != 2 ||
          std::min(inputs[0].node, inputs[1].node) == kNoNode)
        continue;
      const NodeId variable = behind[inputs[1].node];
      if (variable == kNoNode) continue;
      if (is_raw_data(inputs[0].node)) reads_real.insert(variable);
      if (is_offered(inputs[0])) others.emplace(variable, inputs[0]);
    }
    std::vector<Output> examples;
    for (const auto& [variable, example] : others) {
      if (reads_real.contains(variable)) examples.push_back(example);
    }
    return examples;
  }

  std::vector<Output> last_layers() const {
    std::vector<Output> outputs;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const auto goes_on = [&](NodeId reader) -> bool { return leads_to_layer_[reader]; };
      if (is_layer_[id] && is_offered({id, 0}) &&
          std::ranges::none_of(topology_.readers(id), goes_on)) {
        outputs.push_back({id, 0});
      }
    }
    return outputs;
  }

  /// A cross-entropy that is written by hand takes the logarithm of the prediction, after making it
  /// safe for that.
  Output before_logarithm(Output tensor) const {
    bool has_logarithm = false;
    Output source = tensor;
    while (is_offered(dominators_.of(source.node)) &&
           op_is(graph_[source.node], {"Log", "Neg", "Add", "AddV2", "Sub", "RealDiv", "Maximum",
                                       "Minimum", "ClipByValue", "Reshape", "Cast"})) {
      has_logarithm |= graph_[source.node].op == "Log";
      source = dominators_.of(source.node);
    }
    return has_logarithm ? source : tensor;
  }

  /// One tensor for the entries that come from each layer.
  std::vector<Output> common_sources(const std::vector<Output>& entries) const {
    std::map<NodeId, Output> by_root;
    for (const Output entry : entries) {
      Output& common = by_root.try_emplace(dominators_.root_of(entry.node), entry).first->second;
      if (const Output earlier = dominators_.meet(common, entry); is_offered(earlier))
        common = earlier;
    }
    std::vector<Output> sources;
    for (const auto& [root, common] : by_root) sources.push_back(before_logarithm(common));
    return sources;
  }

  std::vector<Output> refinements_of(std::vector<Output> tensors,
                                     const std::vector<Output>& entries) const {
    Flags is_entry(graph_.size());
    for (const Output entry : entries) is_entry[entry.node] = true;
    const Flags is_compared =
        topology_.data_ancestors([&](NodeId id) -> bool { return is_entry[id]; });
    const auto prediction_count = std::ssize(tensors);
    Flags is_taken(graph_.size());
    for (const Output tensor : tensors) is_taken[tensor.node] = true;
    for (size_t i = 0; i < tensors.size(); ++i) {
      for (const NodeId reader : topology_.readers(tensors[i].node)) {
        if (is_taken[reader] || !is_compared[reader] || !is_offered({reader, 0})) continue;
        is_taken[reader] = true;
        if (op_is(graph_[reader], {"Softmax", "Sigmoid", "ArgMax"})) tensors.push_back({reader, 0});
      }
    }
    return {tensors.begin() + prediction_count, tensors.end()};
  }

  const Graph& graph_;
  const Topology& topology_;

  Flags has_data_;
  Flags is_backward_;
  Flags is_trained_variable_;
  Flags is_layer_;
  Flags is_model_;  // A layer, or computed from one.
  Flags leads_to_layer_;
  Flags is_for_training_;
  Dominators dominators_;
};

}  // namespace

std::optional<Training> find_training(const Graph& graph, const Topology& topology) {
  return TrainingFinder(graph, topology).find();
}

}  // namespace tenon::core
