// Each optimiser as one of TensorFlow's Apply ops.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/attr.h"
#include "tenon/train.h"

namespace tenon::core {

/// What an optimiser remembers for each element of a variable.
struct SlotSpec {
  std::string_view name;
  double initial = 0;
};

/// The op's inputs are the variable, its slots, the powers of `decays`, the learning rate, and then
/// `constants` with the gradient among them. The pointers lead into the optimiser.
struct Rule {
  std::string_view op;
  std::vector<SlotSpec> slots = {};
  std::vector<Operand> constants = {};
  int64_t constants_after_gradient = 0;
  Attrs attrs = {};
  /// Each of these is raised to the number of the step.
  std::vector<double> decays = {};
  double weight_decay = 0;
  std::function<bool(const Value&)> decaying = {};
  const LearningRate* learning_rate = nullptr;
  const OptimizerState* state = nullptr;
  std::optional<double> clip_norm = {};

  bool is_scheduled() const { return std::holds_alternative<Schedule>(*learning_rate); }
  bool decays_weight(const Value& variable) const {
    return weight_decay > 0 && (!decaying || decaying(variable));
  }
};

/// Throws, naming the option, if one is out of its range.
Rule rule_of(const Optimizer& optimizer);

}  // namespace tenon::core
