#include "base/threads.h"
#include "base/machine.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <span>
#include <thread>
#include <utility>

#include "base/busy_core.h"
#include "base/float_mode.h"

namespace tenon {
namespace {

constexpr int kMostThreads = 256;
constexpr size_t kCacheLine = 64;
// Long enough to bridge the serial steps between a model's parallel ones.
constexpr std::chrono::microseconds kSpinTime{200};

/// Spins until `done()` or until `kSpinTime` has passed. Says whether it is done.
template <class Condition>
bool spin_until(const Condition& done) {
  constexpr int kChecksPerClockReading = 64;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < kChecksPerClockReading; ++i) {
      if (done()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

class Pool;
std::atomic<Pool*> pool = nullptr;
// A child of fork has none of the threads, so it abandons the pool and starts another. This is
// arranged on loading, since a fork that waits for a run may keep that run from arranging it.
[[maybe_unused]] const int at_fork = pthread_atfork(nullptr, nullptr, [] { pool = nullptr; });

/// Runs one loop at a time. It is never destroyed, since its threads may outlive `main`.
class Pool {
 public:
  static Pool& instance() {
    Pool* current = pool.load();
    if (current != nullptr) return *current;
    auto* fresh = new Pool;
    if (pool.compare_exchange_strong(current, fresh)) return *fresh;
    delete fresh;
    return *current;
  }

  /// Runs the loop and returns true, or returns false at once if another loop is running.
  bool try_run(int worker_count, int64_t task_count, FunctionRef<void(int64_t, int)> task) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    start_helpers(worker_count);
    for (int i = 0; i < worker_count; ++i) {
      Worker& worker = workers_[i];
      worker.next.store(task_count * i / worker_count, std::memory_order_relaxed);
      worker.end = task_count * (i + 1) / worker_count;
      worker.task = task;
      worker.worker_count = worker_count;
      // With one task each, only a sleeper's can be left over, and the caller sees to that.
      worker.shares_to_try = i == 0 || task_count > worker_count ? worker_count : 1;
    }
    const std::span helpers = std::span(workers_).subspan(1, worker_count - 1);
    for (Worker& helper : helpers) {
      helper.state.store(State::kInvited);
      helper.state.notify_one();
    }

    work(0);
    // Taking an invitation back means that nobody waits for a helper that is still waking up.
    for (Worker& helper : helpers) {
      if (helper.answer(State::kIdle)) continue;
      while (!spin_until([&] { return helper.is(State::kIdle); })) std::this_thread::yield();
    }

    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    if (failure) failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  enum class State : uint32_t { kIdle, kInvited, kWorking };

  /// All that a worker needs is in one cache line, since each line from another core costs as much
  /// as a small task does.
  struct alignas(kCacheLine) Worker {
    std::atomic<State> state = State::kIdle;
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    std::optional<FunctionRef<void(int64_t, int)>> task;
    int worker_count = 0;
    int shares_to_try = 0;

    bool is(State wanted) const { return state.load(std::memory_order_acquire) == wanted; }
    /// Ends an invitation, if there is one.
    bool answer(State reply) {
      State invited = State::kInvited;
      return is(invited) && state.compare_exchange_strong(invited, reply);
    }
  };

  void start_helpers(int worker_count) {
    try {
      for (; started_ < worker_count; ++started_)
        std::thread(&Pool::serve, this, started_).detach();
    } catch (const std::exception&) {
      return;  // The threads that exist take over the shares of those that could not start.
    }
  }

  [[noreturn]] void serve(int index) {
    const FlushDenormals float_mode;
    Worker& self = workers_[index];
    for (;;) {
      if (!spin_until([&] { return self.is(State::kInvited); })) self.state.wait(State::kIdle);
      if (!self.answer(State::kWorking)) continue;
      work(index);
      self.state.store(State::kIdle, std::memory_order_release);
    }
  }

  /// Does this worker's share, and then whatever is left of the others'.
  void work(int index) {
    const Worker& self = workers_[index];
    try {
      for (int offset = 0; offset < self.shares_to_try; ++offset) {
        Worker& share = workers_[(index + offset) % self.worker_count];
        while (share.next.load(std::memory_order_relaxed) < share.end &&
               !failed_.load(std::memory_order_relaxed)) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) (*self.task)(task, index);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::array<Worker, kMostThreads> workers_;
  alignas(kCacheLine) std::atomic<bool> failed_ = false;
  alignas(kCacheLine) std::atomic<bool> busy_ = false;
  std::exception_ptr failure_;
  int started_ = 1;  // Worker 0 is the caller.
};

std::atomic<int> busy_cores = 0;

/// The cores that a loop can have without sharing one, its caller's included.
int free_cores() {
  const int others = busy_cores.load(std::memory_order_relaxed) - 1;
  if (others <= 0) return kMostThreads;
  static const int cores = available_cores();
  return cores - others;
}

}  // namespace

BusyCore::BusyCore() { busy_cores.fetch_add(1, std::memory_order_relaxed); }
BusyCore::~BusyCore() { busy_cores.fetch_sub(1, std::memory_order_relaxed); }

Threads::Threads(int count)
    : count_(std::clamp(count > 0 ? count : available_cores(), 1, kMostThreads)) {}

Threads Threads::for_work(double cycles) const {
  return Threads(static_cast<int>(std::clamp<double>(cycles / kCyclesPerThread, 1, count_)));
}

void Threads::for_each(int64_t task_count, FunctionRef<void(int64_t, int)> task) const {
  const int most = count_ > 1 ? std::min(count_, free_cores()) : 1;
  const int worker_count = static_cast<int>(std::min<int64_t>(most, task_count));
  if (worker_count > 1 && Pool::instance().try_run(worker_count, task_count, task)) return;
  for (int64_t index = 0; index < task_count; ++index) task(index, 0);
}

void Threads::split_ranges(int64_t item_count, double cycles_per_item,
                           FunctionRef<void(int64_t, int64_t)> body) const {
  constexpr int64_t kRangesPerThread = 4;  // So that a late or slow thread can be relieved.
  const Threads useful = for_work(static_cast<double>(item_count) * cycles_per_item);
  const int64_t length = ceil_div(item_count, useful.count() * kRangesPerThread);
  useful.for_each(ceil_div(item_count, length), [&](int64_t range, int) {
    body(range * length, std::min(item_count, (range + 1) * length));
  });
}

}  // namespace tenon
