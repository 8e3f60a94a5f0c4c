#include "tenon/train.h"

#include <map>
#include <set>

#include "ops/builders/graph_builder.h"
#include "ops/registry.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "ops/vjp.h"
#include "tenon/gradient.h"
#include "tenon/graph.h"
#include "transforms/differentiate.h"

namespace tenon {
namespace core {
namespace {

/// What an optimiser remembers for each element of a variable.
struct Slot {
  std::string_view name;
  double initial = 0;
};

/// An optimiser as an Apply op, whose inputs are the variable, its slots, and then `scalars` with
/// the gradient among them.
struct Rule {
  std::string_view op;
  std::vector<Slot> slots = {};
  std::vector<Operand> scalars;
  int64_t scalars_after_gradient = 0;
  Attrs attrs = {};
  /// What else happens at each step.
  std::vector<Value> effects = {};
};

void check_fraction(double value, std::string_view name) {
  require(value >= 0 && value < 1, "{} must be at least 0 and below 1, not {}", name, value);
}

void check_positive(double value, std::string_view name) {
  require(value > 0, "{} must be above 0, not {}", name, value);
}

Rule rule_of(const Sgd& sgd, const Value& /*first*/) {
  return {.op = "ApplyGradientDescent", .scalars = {sgd.learning_rate}};
}

Rule rule_of(const Momentum& momentum, const Value& /*first*/) {
  check_fraction(momentum.momentum, "the momentum");
  return {.op = "ApplyMomentum",
          .slots = {{"velocity"}},
          .scalars = {momentum.learning_rate, momentum.momentum},
          .scalars_after_gradient = 1,
          .attrs = {{"use_nesterov", momentum.nesterov}}};
}

Rule rule_of(const Adagrad& adagrad, const Value& /*first*/) {
  check_positive(adagrad.initial_accumulator, "the initial accumulator");
  return {.op = "ApplyAdagrad",
          .slots = {{"accumulator", adagrad.initial_accumulator}},
          .scalars = {adagrad.learning_rate}};
}

Rule rule_of(const RmsProp& rms, const Value& /*first*/) {
  check_fraction(rms.decay, "the decay");
  check_fraction(rms.momentum, "the momentum");
  check_positive(rms.epsilon, "epsilon");
  return {.op = "ApplyRMSProp",
          .slots = {{"mean_square"}, {"velocity"}},
          .scalars = {rms.learning_rate, rms.decay, rms.momentum, rms.epsilon}};
}

/// `first` is the first of the variables, with which the count of steps is kept.
Rule rule_of(const Adam& adam, const Value& first) {
  check_fraction(adam.beta1, "beta1");
  check_fraction(adam.beta2, "beta2");
  check_positive(adam.epsilon, "epsilon");
  GraphBuilder& home = GraphBuilder::owner(first);
  const Value steps_taken = home.companion(first, "Adam/steps", [&] {
    return first.graph().variable(home.unused_name("Adam/steps"), Tensor::scalar(0.0),
                                  {.trainable = false});
  });
  const Value step = steps_taken + 1;
  return {.op = "ApplyAdam",
          .slots = {{"mean"}, {"mean_square"}},
          .scalars = {pow(adam.beta1, step), pow(adam.beta2, step), adam.learning_rate, adam.beta1,
                      adam.beta2, adam.epsilon},
          .effects = {assign(steps_taken, step)}};
}

/// The node that a variable's value is read from.
Value handle_of(const Value& variable) {
  const std::optional<Value> handle = variable_behind(variable);
  if (!handle || !is_variable(producer_of(*handle)) || !kFloating.contains(variable.dtype())) {
    fail("'{}' cannot be trained: it is not a floating-point variable", variable.name());
  }
  return *handle;
}

/// The handle of a new variable. The ops want it to be of the same kind as the one that it serves.
Value add_slot(const Value& variable, const Slot& slot) {
  GraphBuilder& builder = GraphBuilder::of(variable);
  const Value handle = handle_of(variable);
  const std::string name = GraphBuilder::owner(variable).unused_name(
      fmt::format("{}/{}", producer_of(handle).name, slot.name));
  require(variable.shape().is_known(), "the variable '{}' needs a known shape, not {}",
          variable.name(), variable.shape());
  const Value first =
      broadcast_to(to_value(builder, slot.initial, variable.dtype()), variable.shape());
  if (handle.dtype() == DType::kResource) {
    return handle_of(variable.graph().variable(name, first, {.trainable = false}));
  }
  Node node = make_node("VariableV2", {}, {{"dtype", first.dtype()}, {"shape", first.shape()}});
  node.name = name;
  mark_not_trainable(node);
  Value ref = builder.add(std::move(node))[0];
  builder.graph().initializers.push_back(builder.output(emit("Assign", {ref, first})).node);
  return ref;
}

void check_variables(const std::vector<Value>& variables) {
  require(!variables.empty(), "there is no variable to train");
  std::set<std::string> keys;
  for (const Value& variable : variables) {
    require(keys.insert(variable_key(producer_of(handle_of(variable)))).second,
            "the variable '{}' is given twice", variable.name());
  }
}

std::vector<Operand> scalars_as(DType dtype, const Rule& rule, GraphBuilder& builder) {
  std::vector<Operand> scalars;
  for (const Operand& scalar : rule.scalars) {
    with_rank(OperandParts(scalar).shape(), 0, "the learning rate");
    scalars.emplace_back(to_value(builder, scalar, dtype));
  }
  return scalars;
}

/// No variable changes until the gradients and `awaited` are computed.
Value add_step(const std::vector<Value>& gradients, const std::vector<Value>& variables,
               const Optimizer& optimizer, std::vector<Value> awaited) {
  GraphBuilder& builder = GraphBuilder::of(variables[0]);
  Rule rule =
      std::visit([&](const auto& options) { return rule_of(options, variables[0]); }, optimizer);
  awaited.insert(awaited.end(), gradients.begin(), gradients.end());
  awaited.insert(awaited.end(), variables.begin(), variables.end());
  const Value ready = group(awaited);

  std::map<DType, std::vector<Operand>> scalars;
  for (size_t i = 0; i < variables.size(); ++i) {
    const Value handle = handle_of(variables[i]);
    const DType dtype = variables[i].dtype();
    if (!scalars.contains(dtype)) scalars[dtype] = scalars_as(dtype, rule, builder);
    std::vector<Operand> inputs{handle};
    for (const Slot& slot : rule.slots) {
      inputs.emplace_back(GraphBuilder::owner(variables[i])
                              .companion(variables[i], fmt::format("{}/{}", rule.op, slot.name),
                                         [&] { return add_slot(variables[i], slot); }));
    }
    inputs.insert(inputs.end(), scalars[dtype].begin(), scalars[dtype].end());
    inputs.insert(inputs.end() - rule.scalars_after_gradient, gradients[i]);
    const std::string op =
        fmt::format("{}{}", handle.dtype() == DType::kResource ? "Resource" : "", rule.op);
    rule.effects.push_back(emit_all(builder, op, inputs, rule.attrs, {ready})[0]);
  }
  return group(rule.effects);
}

/// The keys of the variables from which a gradient could reach `root`.
std::set<std::string> variables_behind(const Graph& graph, NodeId root) {
  std::set<std::string> keys;
  std::vector<bool> is_seen(graph.size());
  for (std::vector<NodeId> pending{root}; !pending.empty();) {
    const Node& node = graph[pending.back()];
    pending.pop_back();
    if (is_variable(node)) keys.insert(variable_key(node));
    if (node.def != nullptr && node.def->vjp == vjp_zero) continue;
    for (const Output input : node.inputs) {
      if (!is_seen[input.node]) pending.push_back(input.node);
      is_seen[input.node] = true;
    }
  }
  return keys;
}

}  // namespace
}  // namespace core

std::vector<Value> trainable_variables(const Value& loss) {
  core::GraphBuilder& builder = core::GraphBuilder::of(loss);
  if (builder.is_eager()) {
    return builder.on_tape({loss},
                           [&](auto recall) { return trainable_variables(recall({loss})[0]); });
  }
  std::set<std::string> keys = core::variables_behind(builder.graph(), builder.output(loss).node);
  for (const core::Node& node : builder.graph()) {
    if (core::is_variable(node) && !core::is_trainable(node)) keys.erase(core::variable_key(node));
  }
  std::vector<Value> variables = loss.graph().variables();
  std::erase_if(variables, [&](const Value& variable) {
    return !kFloating.contains(variable.dtype()) ||
           !keys.contains(core::variable_key(core::producer_of(core::handle_of(variable))));
  });
  return variables;
}

Value minimize(const Value& loss, const std::vector<Value>& variables, const Optimizer& optimizer) {
  core::check_variables(variables);
  return core::add_step(gradients(loss, variables), variables, optimizer, {loss});
}

Value apply_gradients(const std::vector<Value>& gradients, const std::vector<Value>& variables,
                      const Optimizer& optimizer) {
  core::check_variables(variables);
  core::check_pairs(variables, gradients, "gradient");
  return core::add_step(gradients, variables, optimizer, {});
}

}  // namespace tenon
