#include "base/fork.h"

#include <pthread.h>

#include <chrono>
#include <thread>
#include <utility>

namespace tenon {
namespace {

// Forks are rare, so waiting threads poll, and a guard has nobody to wake.
constexpr std::chrono::microseconds kNap{200};
constexpr int64_t kMostNaps = std::chrono::seconds(10) / kNap;

std::atomic<int> guarded_threads = 0;
thread_local int own_guards = 0;

}  // namespace

/// Each side announces itself before it looks for the other, so one of them always sees the other.
struct ForkGate {
  static void enter() {
    for (++guarded_threads; ForkGuard::waiting_forks != 0; ++guarded_threads) {
      leave();
      while (ForkGuard::waiting_forks != 0) std::this_thread::sleep_for(kNap);
    }
  }
  static void leave() { --guarded_threads; }

  static int own_share() { return own_guards > 0 ? 1 : 0; }
  static void before_fork() {
    ++ForkGuard::waiting_forks;
    for (int64_t naps = 0; guarded_threads != own_share() && naps < kMostNaps; ++naps) {
      std::this_thread::sleep_for(kNap);
    }
  }
  static void in_parent() { --ForkGuard::waiting_forks; }
  static void in_child() {
    guarded_threads = own_share();
    ForkGuard::waiting_forks = 0;
  }
};

// Done on loading, since a first use might race with a fork.
[[maybe_unused]] static const int at_fork =
    pthread_atfork(ForkGate::before_fork, ForkGate::in_parent, ForkGate::in_child);

ForkGuard::ForkGuard() {
  if (own_guards == 0) ForkGate::enter();
  ++own_guards;
}

ForkGuard::~ForkGuard() {
  if (--own_guards == 0) ForkGate::leave();
}

void ForkGuard::step_aside() {
  if (own_guards != 1) return;
  const ForksAllowed now;
}

ForksAllowed::ForksAllowed() : lifted_(std::exchange(own_guards, 0)) {
  if (lifted_ > 0) ForkGate::leave();
}

ForksAllowed::~ForksAllowed() {
  if (lifted_ > 0) ForkGate::enter();
  own_guards = lifted_;
}

}  // namespace tenon
