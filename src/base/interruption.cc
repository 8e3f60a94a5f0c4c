#include "base/interruption.h"

#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/fork.h"

namespace tenon {
namespace {

constexpr std::chrono::milliseconds kAskingInterval{50};

}  // namespace

Watch::Watch(const StopConditions& stops) : stops_(stops), outer_(std::exchange(innermost, this)) {
  if (stops.timeout) start_ = Clock::now();
}

void Watch::check() {
  allowance_ = kWorkPerCheck;
  const Clock::time_point now = Clock::now();
  for (Watch* watch = this; watch != nullptr; watch = watch->outer_) watch->check_own(now);
}

void Watch::check_own(Clock::time_point now) {
  if (stops_.timeout && now - start_ >= *stops_.timeout) {
    throw Interrupted{{Code::kDeadlineExceeded,
                       fmt::format("the run did not end within {:g} s", stops_.timeout->count())}};
  }
  bool is_cancelled = stops_.cancelled != nullptr && stops_.cancelled->load();
  if (!last_asked_) last_asked_ = now;
  if (stops_.should_stop && now - *last_asked_ >= kAskingInterval) {
    last_asked_ = now;
    const ForksAllowed while_asking;
    is_cancelled |= (*stops_.should_stop)();
  }
  if (is_cancelled) throw Interrupted{{Code::kCancelled, "the run was cancelled"}};
}

void run_within(const StopConditions& stops, FunctionRef<void()> work) {
  const bool may_be_over = stops.timeout || stops.cancelled != nullptr;
  if (!may_be_over && !stops.should_stop) return work();
  require(!stops.timeout || !std::isnan(stops.timeout->count()), "a timeout cannot be NaN");
  try {
    Watch watch(stops);
    // Work that is short and repeated may never use up a watch of its own.
    if (may_be_over || watch.outer_ != nullptr) watch.check();
    work();
  } catch (const Interrupted& interrupted) {
    throw Error(interrupted.error);
  }
}

}  // namespace tenon
