#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "serve/scheduling/batcher.h"
#include "serve/scheduling/metrics.h"
#include "serve/versions/model_store.h"

namespace tenon::serve {

struct DispatchOptions {
  int workers = 4;
  /// Zero if nothing is batched.
  int batch_threads = 0;
  // A job is refused if it would pass one of these. Pending jobs are those not yet answered.
  int64_t most_pending = 1024;
  int64_t most_pending_bytes = int64_t{1} << 30;
  Seconds longest_wait{5};
};

/// Takes jobs through decoding, batching, running and encoding, on worker threads behind a bounded
/// queue. A job is stopped when its deadline passes or its client leaves.
class Dispatcher {
 public:
  Dispatcher(const DispatchOptions& options, const ModelStore& store, Metrics& metrics);
  ~Dispatcher() { stop(); }

  /// Never waits. A job that is refused has its reply before this returns.
  void submit(Job job);

  /// Does a small job on the caller's thread if its signature's last run was quick, since handing
  /// it to a worker would take longer than the job does. Otherwise, or if the run turns out to be
  /// slow after all, it gives nothing and the job must be submitted.
  std::optional<Reply> try_at_once(Job& job);

  /// Cancels the jobs that are left, and returns once each has its reply. Later ones are refused.
  void stop();

  int64_t pending() const;
  /// How many jobs have been submitted.
  int64_t submitted() const;

 private:
  void work();
  void start(Job& job);
  void run_alone(Job& job);
  void run_batch(std::vector<Job> jobs);
  /// Calls `step` within the job's deadline. If that throws, it finishes the job and says false.
  bool attempt(Job& job, FunctionRef<void()> step);
  Reply run(const Job& job);
  void finish(Job& job, Reply reply);
  void count(const Job& job, Code code);
  void note_cost(Seconds time, size_t jobs);

  const DispatchOptions options_;
  const ModelStore& store_;
  Metrics& metrics_;
  std::atomic<bool> is_stopping_ = false;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Job> queue_;
  int64_t pending_ = 0;
  int64_t pending_bytes_ = 0;
  int64_t submitted_ = 0;
  /// A moving average of the time by which one more job lengthens the queue.
  Seconds cost_{0};

  std::optional<Batcher> batcher_;
  std::vector<std::thread> workers_;
};

}  // namespace tenon::serve
