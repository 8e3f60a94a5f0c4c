#include "tenon/schedules.h"

#include <algorithm>
#include <numbers>

#include "base/fail.h"
#include "tenon/array.h"
#include "tenon/math.h"

namespace tenon {
namespace {

void check_steps(int64_t steps, std::string_view name) {
  require(steps > 0, "{} must be above 0, not {}", name, steps);
}

/// How much of that many steps is done, from 0 to 1.
Value share_done(const Value& step, int64_t steps) { return clip(cast(step, f64) / steps, 0, 1); }

}  // namespace

Schedule linear_schedule(double first, double last, int64_t steps) {
  check_steps(steps, "steps");
  return [=](const Value& step) { return first + (last - first) * share_done(step, steps); };
}

Schedule exponential_decay(double first, double factor, int64_t period,
                           const ExponentialDecayOptions& options) {
  check_steps(period, "period");
  require(factor > 0, "factor must be above 0, not {}", factor);
  return [=](const Value& step) {
    const Value periods = cast(step, f64) / period;
    return first * pow(factor, options.staircase ? floor(periods) : periods);
  };
}

Schedule cosine_decay(double peak, int64_t steps, const CosineDecayOptions& options) {
  check_steps(steps, "steps");
  const int64_t warmup = options.warmup_steps;
  require(warmup >= 0 && warmup < steps,
          "warmup_steps must be at least 0 and below the {} steps, not {}", steps, warmup);
  return [=, last = options.last](const Value& step) {
    const Value wave = (1 + cos(std::numbers::pi * share_done(step - warmup, steps - warmup))) / 2;
    const Value falling = last + (peak - last) * wave;
    return warmup == 0 ? falling : where(step < warmup, peak * share_done(step, warmup), falling);
  };
}

Schedule piecewise_constant(const std::vector<int64_t>& boundaries,
                            const std::vector<double>& rates) {
  require(rates.size() == boundaries.size() + 1, "{} boundaries need {} rates, not {}",
          boundaries.size(), boundaries.size() + 1, rates.size());
  require(std::ranges::adjacent_find(boundaries, std::greater_equal()) == boundaries.end(),
          "each of the boundaries must be above the one before");
  return [=](const Value& step) {
    Value rate = zeros_like(cast(step, f64)) + rates[0];
    for (size_t i = 0; i < boundaries.size(); ++i) {
      rate = where(step >= boundaries[i], rates[i + 1], rate);
    }
    return rate;
  };
}

}  // namespace tenon
