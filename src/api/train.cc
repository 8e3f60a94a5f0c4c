#include "tenon/train.h"

#include <algorithm>
#include <map>
#include <set>

#include "api/optimizer_rule.h"
#include "api/optimizer_slots.h"
#include "api/training_state.h"
#include "graph/custom_gradient.h"
#include "ops/emit/graph_builder.h"
#include "ops/registry.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "ops/vjp.h"
#include "tenon/gradient.h"
#include "tenon/graph.h"
#include "tensor/tensors.h"
#include "transforms/differentiate.h"

namespace tenon {
namespace core {
namespace {

/// The variable's handle or ref. Throws unless it can be trained.
Value handle_of(const Value& variable) {
  const std::optional<Value> handle = variable_behind(variable);
  if (!handle || !is_variable(producer_of(*handle)) || !kFloating.contains(variable.dtype())) {
    fail("'{}' cannot be trained: it is not a floating-point variable", variable.name());
  }
  return *handle;
}

/// Makes a slot. The Apply ops need it to be a resource variable or a ref
/// variable, whichever `variable` is.
Value add_slot(const Value& variable, const SlotSpec& slot, DType dtype) {
  GraphBuilder& builder = GraphBuilder::of(variable);
  const Value handle = handle_of(variable);
  const std::string name = GraphBuilder::owner(variable).unused_name(
      fmt::format("{}/{}", producer_of(handle).name, slot.name));
  require(variable.shape().is_known(), "the variable '{}' needs a known shape, not {}",
          variable.name(), variable.shape());
  const Value first = broadcast_to(to_value(builder, slot.initial, dtype), variable.shape());
  if (handle.dtype() == DType::kResource) {
    return variable.graph().variable(name, first, {.trainable = false});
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

Value add_counter(const Value& near, const std::string& name) {
  return near.graph().variable(GraphBuilder::owner(near).unused_name(name), Tensor::scalar(0.0),
                               {.trainable = false});
}

/// The variables in which one optimiser remembers the steps of some others. Each is made when it
/// is first asked for.
class Memory {
 public:
  Memory(const Rule& rule, const std::vector<Value>& variables)
      : rule_(rule), variables_(variables) {
    handles_.reserve(variables.size());
    for (const Value& variable : variables) handles_.push_back(handle_of(variable));
    if (rule.is_scheduled() || !rule.slots.empty()) slots_.emplace(*rule.state, handles_, rule.op);
  }

  const Value& handle(size_t i) const { return handles_[i]; }
  bool is_eager() const { return slots_->is_eager(); }
  /// Whether the steps go to the slot `kRemainder`: see `fold_remainder`.
  bool is_upcast(size_t i) const {
    return !rule_.slots.empty() && kHalves.contains(variables_[i].dtype()) &&
           handles_[i].dtype() == DType::kResource;
  }
  DType dtype(size_t i) const { return is_upcast(i) ? f32 : variables_[i].dtype(); }

  Value slot(size_t i, const SlotSpec& slot) {
    return slots_->slot(i, fmt::format("{}/{}", rule_.op, slot.name),
                        [&] { return add_slot(variables_[i], slot, dtype(i)); });
  }
  /// How often one variable has been stepped.
  Value steps(size_t i) {
    return slots_->slot(i, "steps", [&] { return add_counter(variables_[i], "Adam/steps"); });
  }
  /// How many steps the optimiser has taken.
  Value schedule_steps() {
    return slots_->shared_slot("schedule",
                               [&] { return add_counter(variables_[0], "schedule/steps"); });
  }

  static constexpr SlotSpec kRemainder{"remainder"};

 private:
  const Rule& rule_;
  const std::vector<Value>& variables_;
  std::vector<Value> handles_;
  std::optional<OptimizerSlots::ForStep> slots_;
};

/// The rate of this step. A schedule's count goes up by one.
Operand learning_rate_of(const Rule& rule, const std::vector<Value>& variables,
                         std::vector<Value>& effects) {
  if (!rule.is_scheduled()) return std::get<Operand>(*rule.learning_rate);
  const auto& schedule = std::get<Schedule>(*rule.learning_rate);
  require(schedule != nullptr, "the learning rate's schedule is empty");
  const Value counter = Memory(rule, variables).schedule_steps();
  const Value taken = snapshot(counter);
  Value rate = schedule(taken);
  with_rank(rate.shape(), 0, "the learning rate");
  effects.push_back(assign(counter, taken + 1));
  return rate;
}

/// Counts a step, and gives the rule's decays raised to that count.
std::vector<Operand> count_step(const Rule& rule, const Value& counter,
                                std::vector<Value>& effects) {
  const Value step = counter + 1;
  effects.push_back(assign(counter, step));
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
Value add_step(std::vector<Value> gradients, const std::vector<Value>& variables,
               const Optimizer& optimizer, std::vector<Value> awaited) {
  GraphBuilder& builder = GraphBuilder::of(variables[0]);
  const Rule rule = rule_of(optimizer);
  if (rule.clip_norm) gradients = clip_by_global_norm(gradients, *rule.clip_norm);
  // The user's own code runs before the optimiser's state is locked.
  std::vector<bool> decays;
  decays.reserve(variables.size());
  for (const Value& variable : variables) decays.push_back(rule.decays_weight(variable));
  std::vector<Value> effects;
  std::vector<Operand> constants{learning_rate_of(rule, variables, effects)};
  with_rank(OperandParts(constants[0]).shape(), 0, "the learning rate");
  constants.insert(constants.end(), rule.constants.begin(), rule.constants.end());
  awaited.insert(awaited.end(), gradients.begin(), gradients.end());
  awaited.insert(awaited.end(), variables.begin(), variables.end());
  const Value ready = group(awaited);

  Memory memory(rule, variables);
  std::map<DType, std::vector<Operand>> scalars;
  std::map<DType, Value> decay_rates;
  std::vector<Operand> powers;
  for (size_t i = 0; i < variables.size(); ++i) {
    const DType dtype = memory.dtype(i);
    const Value target =
        memory.is_upcast(i) ? handle_of(memory.slot(i, Memory::kRemainder)) : memory.handle(i);
    const std::string prefix = target.dtype() == DType::kResource ? "Resource" : "";
    // An eager variable may join or miss any step, so it needs a count of its own. A graph's step
    // always has the same variables.
    if (!rule.decays.empty() && (i == 0 || memory.is_eager())) {
      powers = count_step(rule, memory.steps(i), effects);
    }
    std::vector<Operand> inputs{target};
    for (const SlotSpec& slot : rule.slots) inputs.emplace_back(handle_of(memory.slot(i, slot)));
    append_scalars(powers, dtype, builder, inputs);
    if (!scalars.contains(dtype)) append_scalars(constants, dtype, builder, scalars[dtype]);
    inputs.insert(inputs.end(), scalars[dtype].begin(), scalars[dtype].end());
    inputs.insert(inputs.end() - rule.constants_after_gradient,
                  to_value(builder, gradients[i], dtype));
    Value before = ready;
    if (decays[i]) {
      Value& rate = decay_rates[dtype];
      if (!rate.is_valid()) rate = multiply(scalars[dtype][0], rule.weight_decay);
      before =
          group({emit_all(builder, prefix + "ApplyGradientDescent",
                          {target, rate, to_value(builder, variables[i], dtype)}, {}, {ready})[0]});
    }
    effects.push_back(
        emit_all(builder, prefix + std::string(rule.op), inputs, rule.attrs, {before})[0]);
    if (memory.is_upcast(i)) effects.back() = fold_remainder(variables[i], target, effects.back());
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

ValueMap with_optimizer_state(ValueMap variables, const Optimizer& optimizer) {
  const Rule rule = rule_of(optimizer);
  std::vector<std::string> keys;
  std::vector<Value> trained;
  std::set<std::string> seen;  // Tied weights have two keys.
  for (const auto& [key, variable] : variables) {
    if (!kFloating.contains(variable.dtype())) continue;
    const Value handle = handle_of(variable);
    const Node& node = producer_of(handle);
    if (!is_trainable(node) || !seen.insert(variable_key(node)).second) continue;
    keys.push_back(key);
    trained.push_back(variable);
  }
  require(!trained.empty(), "none of the variables is trainable, so no optimiser has a state");
  Memory memory(rule, trained);
  const auto add = [&](const std::string& key, const Value& slot) {
    require(variables.emplace(key, slot).second, "the key '{}' is kept for the optimiser", key);
  };
  if (rule.is_scheduled()) add(".optimizer/steps", memory.schedule_steps());
  for (size_t i = 0; i < trained.size(); ++i) {
    const std::string prefix = fmt::format("{}/.optimizer/{}/", keys[i], rule.op);
    std::vector<SlotSpec> slots = rule.slots;
    if (memory.is_upcast(i)) slots.push_back(Memory::kRemainder);
    for (const SlotSpec& slot : slots) add(prefix + std::string(slot.name), memory.slot(i, slot));
    if (!rule.decays.empty()) add(prefix + "steps", memory.steps(i));
  }
  return variables;
}

}  // namespace core

Value global_norm(const std::vector<Value>& values) {
  require(!values.empty(), "a global norm needs at least one value");
  const DType dtype = std::ranges::count(values, f64, &Value::dtype) > 0 ? f64 : f32;
  std::vector<Operand> squares;
  squares.reserve(values.size());
  for (const Value& value : values) {
    require(kFloating.contains(value.dtype()), "a global norm needs floating-point values, not {}",
            value.dtype());
    squares.emplace_back(sum(square(cast(value, dtype))));
  }
  return sqrt(core::emit("AddN", squares));
}

std::vector<Value> clip_by_global_norm(const std::vector<Value>& values, const Operand& limit) {
  const Value length = global_norm(values);
  const Value most = core::to_value(core::GraphBuilder::of(length), limit, length.dtype());
  with_rank(most.shape(), 0, "the limit of a global norm");
  if (const Tensor& known = OperandParts(limit).tensor; known.is_valid()) {
    const double number = cast(known, f64).item<double>();
    require(number > 0, "the limit of a global norm must be above 0, not {}", number);
  }
  // A plan knows no ranks after a loop, and keeps a gradient sparse only beside a known scalar.
  const Value factor = core::emit("Reshape", {minimum(most / length, 1), Ints{}});
  std::vector<Value> clipped;
  clipped.reserve(values.size());
  for (const Value& value : values) clipped.push_back(value * cast(factor, value.dtype()));
  return clipped;
}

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
