// Optimisers. A step of training is an effect, to be run once for each batch:
//
//   const Value step = minimize(loss, trainable_variables(loss), Adam{.learning_rate = 0.01});
//   session.run({{x, inputs}, {y, labels}}, {loss}, {step});
//
// A learning rate is a number, or a scalar value such as an input. What an optimiser remembers from
// step to step is held in further variables, which are not trainable. In eager code, make the
// optimiser once and pass it to every step: a new one starts from nothing.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "tenon/value.h"

namespace tenon {

namespace core {
class OptimizerSlots;
}

/// What one optimiser remembers of the variables that it has stepped. Copies share it, so a copy of
/// an optimiser goes on from the same state.
class OptimizerState {
 public:
  OptimizerState();

 private:
  friend class core::OptimizerSlots;

  std::shared_ptr<core::OptimizerSlots> slots_;
};

/// `w -= rate * g`.
struct Sgd {
  Operand learning_rate = 0.01;
};

/// `v = momentum * v + g`, then `w -= rate * v`.
struct Momentum {
  Operand learning_rate = 0.01;
  double momentum = 0.9;
  /// Look ahead: `w -= rate * (g + momentum * v)`.
  bool nesterov = false;
  OptimizerState state = {};
};

/// `s += g * g`, then `w -= rate * g / sqrt(s)`.
struct Adagrad {
  Operand learning_rate = 0.01;
  /// Where `s` starts. It must be above zero.
  double initial_accumulator = 0.1;
  OptimizerState state = {};
};

/// `s = decay * s + (1 - decay) * g * g`, `v = momentum * v + rate * g / sqrt(s + epsilon)`, then
/// `w -= v`.
struct RmsProp {
  Operand learning_rate = 0.001;
  double decay = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  OptimizerState state = {};
};

/// Kingma and Ba's method. As in TensorFlow, `epsilon` is added before the bias is corrected.
struct Adam {
  Operand learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
  OptimizerState state = {};
};

using Optimizer = std::variant<Sgd, Momentum, Adagrad, RmsProp, Adam>;

/// Those of `Graph::variables` that `loss` varies with, less any that are marked as not trainable,
/// such as a loaded model's batch statistics and frozen layers.
std::vector<Value> trainable_variables(const Value& loss);

/// The effect of one step that lowers the sum of `loss`. In the run that takes the step, the loss
/// is that from before it.
Value minimize(const Value& loss, const std::vector<Value>& variables, Optimizer optimizer);

/// The same for gradients of your own, such as clipped ones: one for each variable. All are
/// computed before any variable changes.
Value apply_gradients(const std::vector<Value>& gradients, const std::vector<Value>& variables,
                      Optimizer optimizer);

}  // namespace tenon
