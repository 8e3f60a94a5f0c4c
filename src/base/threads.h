#pragma once

#include "base/function_ref.h"
#include "base/integers.h"

namespace tenon {

/// A share of the process's one thread pool, which starts when it is first needed.
///
/// The caller always takes part in the work, and does all of it if the pool is busy with another
/// loop, so loops may nest and may come from many threads. If a task throws, the loop stops and
/// the caller gets the exception.
class Threads {
 public:
  /// At most `count` threads, the caller's included. Zero means one for each available core.
  explicit Threads(int count = 1);

  int count() const { return count_; }

  /// These threads, or as few of them as `cycles` of work in all can keep busy.
  Threads for_work(double cycles) const;

  /// Calls `task(index, worker)` for each index below `task_count`. `worker` is below `count()` and
  /// is never in use twice at once. A worker starts with its own contiguous share of the indices,
  /// so consecutive loops over the same data find it in the same core's cache.
  void for_each(int64_t task_count, FunctionRef<void(int64_t, int)> task) const;

  /// Calls `body(begin, end)` on ranges that together cover `item_count` items. Small jobs stay on
  /// the caller's thread.
  void for_ranges(int64_t item_count, double cycles_per_item,
                  FunctionRef<void(int64_t, int64_t)> body) const {
    if (count_ > 1 && static_cast<double>(item_count) * cycles_per_item >= 2 * kCyclesPerThread) {
      split_ranges(item_count, cycles_per_item, body);
    } else if (item_count > 0) {
      body(0, item_count);
    }
  }

 private:
  // The least work that repays handing it to another core.
  static constexpr double kCyclesPerThread = 10'000;

  void split_ranges(int64_t item_count, double cycles_per_item,
                    FunctionRef<void(int64_t, int64_t)> body) const;

  int count_;
};

}  // namespace tenon
