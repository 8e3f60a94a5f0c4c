#include "api/optimizer_rule.h"

#include "base/fail.h"
#include "ops/state/row_updates.h"

namespace tenon::core {
namespace {

void check_fraction(double value, std::string_view name) {
  require(value >= 0 && value < 1, "{} must be at least 0 and below 1, not {}", name, value);
}

void check_positive(double value, std::string_view name) {
  require(value > 0, "{} must be above 0, not {}", name, value);
}

Rule own_rule(const Sgd& /*sgd*/) { return {.op = "ApplyGradientDescent"}; }

Rule own_rule(const Momentum& momentum) {
  check_fraction(momentum.momentum, "the momentum");
  return {.op = "ApplyMomentum",
          .slots = {{"velocity"}},
          .constants = {momentum.momentum},
          .constants_after_gradient = 1,
          .attrs = {{"use_nesterov", momentum.nesterov}}};
}

Rule own_rule(const Adagrad& adagrad) {
  check_positive(adagrad.initial_accumulator, "the initial accumulator");
  return {.op = "ApplyAdagrad", .slots = {{"accumulator", adagrad.initial_accumulator}}};
}

Rule own_rule(const RmsProp& rms) {
  check_fraction(rms.decay, "the decay");
  check_fraction(rms.momentum, "the momentum");
  check_positive(rms.epsilon, "epsilon");
  return {.op = "ApplyRMSProp",
          .slots = {{"mean_square"}, {"velocity"}},
          .constants = {rms.decay, rms.momentum, rms.epsilon}};
}

Rule adam_rule(double beta1, double beta2, double epsilon) {
  check_fraction(beta1, "beta1");
  check_fraction(beta2, "beta2");
  check_positive(epsilon, "epsilon");
  return {.op = "ApplyAdam",
          .slots = {{"mean"}, {"mean_square"}},
          .constants = {beta1, beta2, epsilon},
          .decays = {beta1, beta2}};
}

Rule own_rule(const Adam& adam) { return adam_rule(adam.beta1, adam.beta2, adam.epsilon); }

Rule own_rule(const AdamW& adam) {
  require(adam.weight_decay >= 0, "weight_decay must be at least 0, not {}", adam.weight_decay);
  Rule rule = adam_rule(adam.beta1, adam.beta2, adam.epsilon);
  rule.weight_decay = adam.weight_decay;
  rule.decaying = adam.decays;
  return rule;
}

}  // namespace

Rule rule_of(const Optimizer& optimizer) {
  const auto complete = [](const auto& options) {
    if (options.clip_norm) check_positive(*options.clip_norm, "clip_norm");
    Rule rule = own_rule(options);
    rule.learning_rate = &options.learning_rate;
    rule.state = &options.state;
    rule.clip_norm = options.clip_norm;
    if constexpr (requires { options.lazy; }) {
      if (options.lazy) rule.attrs.set(kLazyUpdate, true);
    }
    return rule;
  };
  return std::visit(complete, optimizer);
}

}  // namespace tenon::core
