#include "runtime/reclaimer.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/fork.h"

namespace tenon::core {

void Reclaimer::add(Holder& holder) {
  const std::lock_guard lock(mutex_);
  holders_.insert(&holder);
}

void Reclaimer::remove(Holder& holder) {
  const ForkGuard fork_guard;
  const std::lock_guard lock(mutex_);
  holders_.erase(&holder);
}

void Reclaimer::release_outdated() {
  const std::lock_guard lock(mutex_);
  for (Holder* holder : holders_) holder->release_outdated();
}

bool Reclaimer::release_unused(bool is_timer) {
  const std::lock_guard lock(mutex_);
  // Plans that take turns each get theirs between two sweeps.
  runs_left_.store(kRunsPerSweep + std::ssize(holders_), std::memory_order_relaxed);
  size_t most = 0;
  for (Holder* holder : holders_) most = std::max(most, holder->release_unused());
  if (is_timer && most < kMuchMemory) timer_process_ = 0;
  return most >= kMuchMemory;
}

void Reclaimer::start_timer() noexcept {
  const auto tick = [](const std::weak_ptr<Reclaimer>& weak) {
    for (bool goes_on = true; goes_on;) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      const ForkGuard fork_guard;
      const std::shared_ptr<Reclaimer> self = weak.lock();
      goes_on = self && self->release_unused(true);
    }
  };
  const std::lock_guard lock(mutex_);
  if (timer_process_ == ::getpid()) return;
  try {
    std::thread(tick, weak_from_this()).detach();
    timer_process_ = ::getpid();
  } catch (const std::exception&) {
    return;  // The memory then waits for later runs.
  }
}

}  // namespace tenon::core
