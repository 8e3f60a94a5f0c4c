#pragma once

#include <sys/types.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_set>

#include "tensor/dtypes.h"

namespace tenon::core {

/// Makes a session's plans give back the memory that they keep between runs, once they no longer
/// use it. It looks them over every few hundred runs and, while one of them keeps much, every
/// second, from a thread that ends when none does.
class Reclaimer final : public Object, public std::enable_shared_from_this<Reclaimer> {
 public:
  static constexpr std::string_view kKind = "reclaimer";

  class Holder {
   public:
    /// Frees what no run has used since the last call. Returns the bytes that are still kept.
    virtual size_t release_unused() = 0;
    /// Lets go of weights that come from old values of variables.
    virtual void release_outdated() = 0;

   protected:
    ~Holder() = default;
  };

  std::string_view kind() const override { return kKind; }

  void add(Holder& holder);
  void remove(Holder& holder);

  /// Says that a run has ended, and keeps `bytes` for the next. The caller holds no lock.
  void note_run(size_t bytes) {
    // A lost count does no harm, and an atomic decrement would slow the smallest runs.
    const int64_t left = runs_left_.load(std::memory_order_relaxed) - 1;
    runs_left_.store(left, std::memory_order_relaxed);
    if (left <= 0) release_unused();
    if (bytes >= kMuchMemory) start_timer();
  }

  void release_outdated();

 private:
  static constexpr int64_t kRunsPerSweep = 256;
  static constexpr size_t kMuchMemory = size_t{16} << 20;

  /// Returns whether a holder still keeps much. If none does and this is the timer's call, the
  /// timer counts as stopped.
  bool release_unused(bool is_timer = false);
  void start_timer() noexcept;

  std::atomic<int64_t> runs_left_ = kRunsPerSweep;
  std::mutex mutex_;
  std::unordered_set<Holder*> holders_;
  pid_t timer_process_ = 0;  // In which the timer runs, since a child of fork has no threads.
};

}  // namespace tenon::core
