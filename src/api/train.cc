#include "tenon/train.h"

#include <map>
#include <set>

#include "api/optimizer_slots.h"
#include "graph/custom_gradient.h"
#include "ops/emit/graph_builder.h"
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
  /// Each of these, raised to the number of the step, goes before the scalars.
  std::vector<double> decays = {};
  /// Null if the optimiser remembers nothing.
  const OptimizerState* state = nullptr;
};

void check_fraction(double value, std::string_view name) {
  require(value >= 0 && value < 1, "{} must be at least 0 and below 1, not {}", name, value);
}

void check_positive(double value, std::string_view name) {
  require(value > 0, "{} must be above 0, not {}", name, value);
}

Rule rule_of(const Sgd& sgd) {
  return {.op = "ApplyGradientDescent", .scalars = {sgd.learning_rate}};
}

Rule rule_of(const Momentum& momentum) {
  check_fraction(momentum.momentum, "the momentum");
  return {.op = "ApplyMomentum",
          .slots = {{"velocity"}},
          .scalars = {momentum.learning_rate, momentum.momentum},
          .scalars_after_gradient = 1,
          .attrs = {{"use_nesterov", momentum.nesterov}},
          .state = &momentum.state};
}

Rule rule_of(const Adagrad& adagrad) {
  check_positive(adagrad.initial_accumulator, "the initial accumulator");
  return {.op = "ApplyAdagrad",
          .slots = {{"accumulator", adagrad.initial_accumulator}},
          .scalars = {adagrad.learning_rate},
          .state = &adagrad.state};
}

Rule rule_of(const RmsProp& rms) {
  check_fraction(rms.decay, "the decay");
  check_fraction(rms.momentum, "the momentum");
  check_positive(rms.epsilon, "epsilon");
  return {.op = "ApplyRMSProp",
          .slots = {{"mean_square"}, {"velocity"}},
          .scalars = {rms.learning_rate, rms.decay, rms.momentum, rms.epsilon},
          .state = &rms.state};
}

Rule rule_of(const Adam& adam) {
  check_fraction(adam.beta1, "beta1");
  check_fraction(adam.beta2, "beta2");
  check_positive(adam.epsilon, "epsilon");
  return {.op = "ApplyAdam",
          .slots = {{"mean"}, {"mean_square"}},
          .scalars = {adam.learning_rate, adam.beta1, adam.beta2, adam.epsilon},
          .decays = {adam.beta1, adam.beta2},
          .state = &adam.state};
}

/// The variable's handle or ref. Throws unless it can be trained.
Value handle_of(const Value& variable) {
  const std::optional<Value> handle = variable_behind(variable);
  if (!handle || !is_variable(producer_of(*handle)) || !kFloating.contains(variable.dtype())) {
    fail("'{}' cannot be trained: it is not a floating-point variable", variable.name());
  }
  return *handle;
}

/// Makes a slot and gives its handle. The Apply ops need it to be a resource variable or a ref
/// variable, whichever `variable` is.
Value add_slot(const Value& variable, const Slot& slot, DType dtype) {
  GraphBuilder& builder = GraphBuilder::of(variable);
  const Value handle = handle_of(variable);
  const std::string name = GraphBuilder::owner(variable).unused_name(
      fmt::format("{}/{}", producer_of(handle).name, slot.name));
  require(variable.shape().is_known(), "the variable '{}' needs a known shape, not {}",
          variable.name(), variable.shape());
  const Value first = broadcast_to(to_value(builder, slot.initial, dtype), variable.shape());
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

void append_scalars(const std::vector<Operand>& scalars, DType dtype, GraphBuilder& builder,
                    std::vector<Operand>& inputs) {
  for (const Operand& scalar : scalars) inputs.emplace_back(to_value(builder, scalar, dtype));
}

/// Counts a step of the variable at `index`, and gives the rule's decays raised to that count.
std::vector<Operand> count_step(const Rule& rule, OptimizerSlots::ForStep& slots, size_t index,
                                const Value& variable, std::vector<Value>& effects) {
  const Value steps_taken = slots.slot(index, "steps", [&] {
    return variable.graph().variable(GraphBuilder::owner(variable).unused_name("Adam/steps"),
                                     Tensor::scalar(0.0), {.trainable = false});
  });
  const Value step = steps_taken + 1;
  effects.push_back(assign(steps_taken, step));
  std::vector<Operand> powers;
  powers.reserve(rule.decays.size());
  for (const double decay : rule.decays) powers.emplace_back(pow(decay, step));
  return powers;
}

/// float16 and bfloat16 are too coarse for an optimiser: 0.999 rounds to 1, squared gradients to 0,
/// and a small step to nothing. So such a variable's slots are float32, and `step` is applied to
/// one of them, `remainder`. This moves into the variable as much of that as it can hold.
Value fold_remainder(const Value& variable, const Value& remainder, const Value& step) {
  GraphBuilder& builder = GraphBuilder::of(variable);
  const Value pending =
      emit_all(builder, "ReadVariableOp", {remainder}, {{"dtype", f32}}, {step})[0];
  const Value exact = cast(variable, f32) + pending;
  const Value rounded = cast(exact, variable.dtype());
  return group({assign(variable, rounded),
                emit_all(builder, "AssignVariableOp", {remainder, exact - cast(rounded, f32)})[0]});
}

/// No variable changes until the gradients and `awaited` are computed.
Value add_step(const std::vector<Value>& gradients, const std::vector<Value>& variables,
               const Optimizer& optimizer, std::vector<Value> awaited) {
  GraphBuilder& builder = GraphBuilder::of(variables[0]);
  const Rule rule = std::visit([](const auto& options) { return rule_of(options); }, optimizer);
  with_rank(OperandParts(rule.scalars[0]).shape(), 0, "the learning rate");
  awaited.insert(awaited.end(), gradients.begin(), gradients.end());
  awaited.insert(awaited.end(), variables.begin(), variables.end());
  const Value ready = group(awaited);

  std::vector<Value> handles;
  handles.reserve(variables.size());
  for (const Value& variable : variables) handles.push_back(handle_of(variable));
  std::optional<OptimizerSlots::ForStep> slots;
  if (rule.state != nullptr) slots.emplace(*rule.state, handles, rule.op);

  std::vector<Value> effects;
  std::map<DType, std::vector<Operand>> scalars;
  std::vector<Operand> powers;
  for (size_t i = 0; i < variables.size(); ++i) {
    const bool is_upcast =
        slots && kHalves.contains(variables[i].dtype()) && handles[i].dtype() == DType::kResource;
    const DType dtype = is_upcast ? f32 : variables[i].dtype();
    const auto slot_of = [&](const Slot& slot) {
      return slots->slot(i, fmt::format("{}/{}", rule.op, slot.name),
                         [&] { return add_slot(variables[i], slot, dtype); });
    };
    const Value target = is_upcast ? slot_of({"remainder"}) : handles[i];
    std::vector<Operand> inputs{target};
    if (slots) {
      // An eager variable may join or miss any step, so it needs a count of its own. A graph's step
      // always has the same variables.
      if (!rule.decays.empty() && (i == 0 || slots->is_eager())) {
        powers = count_step(rule, *slots, i, variables[i], effects);
      }
      for (const Slot& slot : rule.slots) inputs.emplace_back(slot_of(slot));
    }
    append_scalars(powers, dtype, builder, inputs);
    if (!scalars.contains(dtype)) append_scalars(rule.scalars, dtype, builder, scalars[dtype]);
    inputs.insert(inputs.end(), scalars[dtype].begin(), scalars[dtype].end());
    inputs.insert(inputs.end() - rule.scalars_after_gradient,
                  to_value(builder, gradients[i], dtype));
    const std::string op =
        fmt::format("{}{}", handles[i].dtype() == DType::kResource ? "Resource" : "", rule.op);
    effects.push_back(emit_all(builder, op, inputs, rule.attrs, {ready})[0]);
    if (is_upcast) effects.back() = fold_remainder(variables[i], target, effects.back());
  }
  return group(effects);
}

/// The keys of the variables from which a gradient could reach `root`.
std::set<std::string> variables_behind(const Graph& graph, NodeId root) {
  std::set<std::string> keys;
  std::vector<bool> is_seen(graph.size());
  for (std::vector<NodeId> pending{root}; !pending.empty();) {
    const Node& node = graph[pending.back()];
    pending.pop_back();
    if (is_variable(node)) keys.insert(variable_key(node));
    const bool is_stopped = node.def != nullptr && node.def->vjp == vjp_zero;
    if (is_stopped && gradient_override(node) == nullptr) continue;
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

// The optimiser is taken by value so that the use count of its state shows whether it is a
// temporary. NOLINTBEGIN(performance-unnecessary-value-param)
Value minimize(const Value& loss, const std::vector<Value>& variables, Optimizer optimizer) {
  core::check_variables(variables);
  return core::add_step(gradients(loss, variables), variables, optimizer, {loss});
}

Value apply_gradients(const std::vector<Value>& gradients, const std::vector<Value>& variables,
                      Optimizer optimizer) {
  core::check_variables(variables);
  core::check_pairs(variables, gradients, "gradient");
  return core::add_step(gradients, variables, optimizer, {});
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace tenon
