// Stopping runs from outside. The conditions belong to a thread, so they reach every plan, call and
// dataset of a run without being handed down.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "base/function_ref.h"
#include "base/integers.h"
#include "tenon/error.h"

namespace tenon {

struct StopConditions {
  std::optional<std::chrono::duration<double>> timeout = {};
  const std::atomic<bool>* cancelled = nullptr;
  /// For what is costly to find out. It is asked about twenty times a second.
  std::optional<FunctionRef<bool()>> should_stop = {};
};

/// Calls `work`, and throws `Code::kDeadlineExceeded` or `Code::kCancelled` if it is stopped.
/// The conditions of enclosing calls hold too.
void run_within(const StopConditions& stops, FunctionRef<void()> work);

/// Not an `Error`, so that nothing on the way out takes it for a node's failure.
struct Interrupted {
  Error error;
};

/// The conditions of one `run_within`.
class Watch {
 public:
  /// The innermost of this thread, or null.
  static Watch* current() { return innermost; }

  /// Counts work, in elements read, and throws `Interrupted` if it is time to stop. Only now and
  /// then does it cost more than a subtraction.
  void poll(int64_t work) {
    allowance_ -= work;
    if (allowance_ < 0) [[unlikely]] {
      check();
    }
  }

 private:
  friend void run_within(const StopConditions& stops, FunctionRef<void()> work);
  using Clock = std::chrono::steady_clock;
  static constexpr int64_t kWorkPerCheck = 1024;

  explicit Watch(const StopConditions& stops);
  ~Watch() { innermost = outer_; }
  void check();
  void check_own(Clock::time_point now);

  static inline thread_local Watch* innermost = nullptr;

  const StopConditions& stops_;
  Watch* outer_;
  int64_t allowance_ = kWorkPerCheck;
  Clock::time_point start_;
  std::optional<Clock::time_point> last_asked_;
};

}  // namespace tenon
