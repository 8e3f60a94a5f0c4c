#include "serve/scheduling/batcher.h"

#include <algorithm>

#include "base/fail.h"
#include "serve/scheduling/batch.h"

namespace tenon::serve {

Batcher::Batcher(int thread_count, Runner run) : run_(std::move(run)) {
  for (int i = 0; i < thread_count; ++i) threads_.emplace_back(&Batcher::work, this);
}

Batcher::~Batcher() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Batcher::add(Job& job, int64_t rows) {
  const BatchingParameters& parameters = *job.inference.servable->batching();
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  Batch* chosen = nullptr;
  int64_t queued_rows = rows;
  for (Batch& batch : batches_) {
    const Inference& member = batch.jobs[0].inference;
    if (member.signature != job.inference.signature) continue;
    queued_rows += batch.rows;
    if (!can_join(member, job.inference)) continue;
    if (batch.rows + rows > parameters.max_batch_size) {
      batch.due = std::min(batch.due, now);
    } else if (chosen == nullptr) {
      chosen = &batch;
    }
  }
  if (queued_rows > parameters.max_enqueued_batches * parameters.max_batch_size) {
    fail(Code::kUnavailable, "The batch scheduling queue to which this task was submitted is full");
  }
  if (chosen == nullptr) chosen = &batches_.emplace_back(Batch{.due = now + parameters.timeout});
  chosen->rows += rows;
  chosen->due =
      std::min(chosen->due, chosen->rows == parameters.max_batch_size ? now : job.deadline);
  chosen->jobs.push_back(std::move(job));
  wake_.notify_one();
}

void Batcher::work() {
  std::unique_lock lock(mutex_);
  while (!is_stopping_ || !batches_.empty()) {
    const auto first = std::ranges::min_element(batches_, {}, &Batch::due);
    if (first == batches_.end()) {
      wake_.wait(lock);
    } else if (const Clock::time_point due = first->due; due > Clock::now() && !is_stopping_) {
      wake_.wait_until(lock, due);
    } else {
      std::vector<Job> jobs = std::move(first->jobs);
      batches_.erase(first);
      if (!batches_.empty()) wake_.notify_one();
      lock.unlock();
      run_(std::move(jobs));
      lock.lock();
    }
  }
}

}  // namespace tenon::serve
