#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "serve/scheduling/job.h"

namespace tenon::serve {

/// Gathers decoded jobs into batches. A batch takes more jobs until one of the batcher's threads is
/// free and the batch is either full or has waited for its timeout. A waiting job holds no thread.
class Batcher {
 public:
  using Runner = std::function<void(std::vector<Job>)>;

  Batcher(int thread_count, Runner run);
  /// Runs what is left, without waiting for timeouts.
  ~Batcher();

  /// Takes a job whose `batch_rows` is `rows`. If its signature's queue is full, it throws and
  /// leaves the job as it is.
  void add(Job& job, int64_t rows);

 private:
  struct Batch {
    std::vector<Job> jobs = {};
    int64_t rows = 0;
    Clock::time_point due = {};
  };

  void work();

  const Runner run_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Batch> batches_;  // From the oldest.
  bool is_stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace tenon::serve
