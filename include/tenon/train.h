// Optimisers. A step of training is an effect, to be run once for each batch:
//
//   const Value step = minimize(loss, trainable_variables(loss), Adam{.learning_rate = 0.01});
//   session.run({{x, inputs}, {y, labels}}, {loss}, {step});
//
// What an optimiser remembers from step to step is held in further variables, which are not
// trainable. In eager code, make the optimiser once and pass it to every step: a new one starts
// from nothing. With `clip_norm`, it first applies `clip_by_global_norm` to the gradients.
// A `lazy` one leaves alone each row whose gradient is all zeros, so that a step on an embedding
// costs only the rows that were read.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "tenon/schedules.h"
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

/// A number, a scalar value such as an input, or a schedule, for which the optimiser counts its
/// steps.
using LearningRate = std::variant<Operand, Schedule>;

/// `w -= rate * g`.
struct Sgd {
  LearningRate learning_rate = 0.01;
  /// Holds nothing but a schedule's count.
  OptimizerState state = {};
  std::optional<double> clip_norm = {};
};

/// `v = momentum * v + g`, then `w -= rate * v`.
struct Momentum {
  LearningRate learning_rate = 0.01;
  double momentum = 0.9;
  /// Look ahead: `w -= rate * (g + momentum * v)`.
  bool nesterov = false;
  OptimizerState state = {};
  std::optional<double> clip_norm = {};
  bool lazy = false;
};

/// `s += g * g`, then `w -= rate * g / sqrt(s)`.
struct Adagrad {
  LearningRate learning_rate = 0.01;
  /// Where `s` starts. It must be above zero.
  double initial_accumulator = 0.1;
  OptimizerState state = {};
  std::optional<double> clip_norm = {};
};

/// `s = decay * s + (1 - decay) * g * g`, `v = momentum * v + rate * g / sqrt(s + epsilon)`, then
/// `w -= v`.
struct RmsProp {
  LearningRate learning_rate = 0.001;
  double decay = 0.9;
  double momentum = 0;
  double epsilon = 1e-7;
  OptimizerState state = {};
  std::optional<double> clip_norm = {};
  bool lazy = false;
};

/// Kingma and Ba's method. As in TensorFlow, `epsilon` is added before the bias is corrected.
struct Adam {
  LearningRate learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
  OptimizerState state = {};
  std::optional<double> clip_norm = {};
  bool lazy = false;
};

/// `w -= rate * weight_decay * w`, and then a step of `Adam`, as in Keras.
struct AdamW {
  LearningRate learning_rate = 0.001;
  double weight_decay = 0.004;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
  /// Says which variables decay, such as those of two axes or more. If empty, all do.
  std::function<bool(const Value& variable)> decays = {};
  OptimizerState state = {};
  std::optional<double> clip_norm = {};
};

using Optimizer = std::variant<Sgd, Momentum, Adagrad, RmsProp, Adam, AdamW>;

/// The root of the sum of the squares of all their elements, in float32, or in float64 if any is.
Value global_norm(const std::vector<Value>& values);
/// Scales all the values by one factor, so that their global norm is at most `limit`.
std::vector<Value> clip_by_global_norm(const std::vector<Value>& values, const Operand& limit);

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
