// Learning rates that change as training goes on:
//
//   const Adam adam{.learning_rate = cosine_decay(0.003, 5000, {.warmup_steps = 100})};
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tenon/value.h"

namespace tenon {

/// Gives a learning rate from the number of steps taken so far, which is a scalar that starts at 0.
/// An optimiser passes it as float64.
using Schedule = std::function<Value(const Value& step)>;

/// Goes straight from `first` to `last` in that many steps, and stays there.
Schedule linear_schedule(double first, double last, std::int64_t steps);

struct ExponentialDecayOptions {
  /// Falls all at once at the end of each period.
  bool staircase = false;
};

/// `first * factor ^ (step / period)`.
Schedule exponential_decay(double first, double factor, std::int64_t period,
                           const ExponentialDecayOptions& options = {});

struct CosineDecayOptions {
  /// The first of the steps, in which the rate rises straight from zero to the peak.
  std::int64_t warmup_steps = 0;
  /// Where the rate ends, and stays.
  double last = 0;
};

/// Falls from `peak` along half a cosine wave, which ends after `steps`.
Schedule cosine_decay(double peak, std::int64_t steps, const CosineDecayOptions& options = {});

/// `rates[0]` at first, and `rates[i + 1]` from the step `boundaries[i]` on.
Schedule piecewise_constant(const std::vector<std::int64_t>& boundaries,
                            const std::vector<double>& rates);

}  // namespace tenon
