// Keeps `fork` from copying a run halfway through a step, where it may hold a lock that the child
// would then wait for in vain. A fork waits until the other threads are outside their guards.
#pragma once

#include <atomic>

namespace tenon {

/// Holds off forks for as long as it lives, but for ten seconds at most. Guards may nest.
class ForkGuard {
 public:
  ForkGuard();
  ~ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

  /// Lets a waiting fork go ahead, if the thread has only one guard. So whoever holds a lock across
  /// the steps of a run takes a second.
  static void give_way() {
    if (waiting_forks.load(std::memory_order_relaxed) != 0) [[unlikely]] {
      step_aside();
    }
  }

 private:
  friend struct ForkGate;
  static void step_aside();

  static inline std::atomic<int> waiting_forks = 0;
};

/// Lifts the thread's guards around a call to the host's code, which may fork, or wait for a thread
/// that does.
class ForksAllowed {
 public:
  ForksAllowed();
  ~ForksAllowed();
  ForksAllowed(const ForksAllowed&) = delete;
  ForksAllowed& operator=(const ForksAllowed&) = delete;

 private:
  int lifted_;
};

}  // namespace tenon
