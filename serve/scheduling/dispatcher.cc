#include "serve/scheduling/dispatcher.h"

#include <algorithm>

#include "base/busy_core.h"
#include "base/fail.h"
#include "base/interruption.h"
#include "serve/scheduling/batch.h"

namespace tenon::serve {
namespace {

constexpr Seconds kQuickRun{100e-6};
/// How long a run may keep the thread that reads requests from its other clients.
constexpr Seconds kLongestRunAtOnce{1e-3};
/// So many jobs may wait however slow the model is.
constexpr int64_t kShortestQueue = 16;

}  // namespace

Dispatcher::Dispatcher(const DispatchOptions& options, const ModelStore& store, Metrics& metrics)
    : options_(options), store_(store), metrics_(metrics) {
  if (options.batch_threads > 0) {
    batcher_.emplace(options.batch_threads,
                     [this](std::vector<Job> jobs) { run_batch(std::move(jobs)); });
  }
  for (int i = 0; i < options.workers; ++i) workers_.emplace_back(&Dispatcher::work, this);
}

void Dispatcher::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
  batcher_.reset();
}

int64_t Dispatcher::pending() const {
  const std::lock_guard lock(mutex_);
  return pending_;
}

int64_t Dispatcher::submitted() const {
  const std::lock_guard lock(mutex_);
  return submitted_;
}

void Dispatcher::submit(Job job) {
  std::unique_lock lock(mutex_);
  ++submitted_;
  const int64_t waiting = pending_ - options_.workers;
  const bool is_full = pending_ >= options_.most_pending ||
                       pending_bytes_ + job.bytes > options_.most_pending_bytes ||
                       (waiting >= kShortestQueue && cost_ * waiting > options_.longest_wait);
  if (is_full || is_stopping_) {
    lock.unlock();
    count(job, Code::kUnavailable);
    return job.reply({{Code::kUnavailable, is_full ? "the server's queue is full; try again later"
                                                   : "the server is shutting down"}});
  }
  ++pending_;
  pending_bytes_ += job.bytes;
  queue_.push_back(std::move(job));
  lock.unlock();
  wake_.notify_one();
}

std::optional<Reply> Dispatcher::try_at_once(Job& job) {
  Reply reply;
  try {
    job.inference = job.decode();
    const Inference& inference = job.inference;
    if (inference.signature == nullptr || !inference.signature->was_quick ||
        inference.changes_state || inference.servable->batching()) {
      return std::nullopt;
    }
    run_within({.timeout = kLongestRunAtOnce}, [&] { reply = run(job); });
  } catch (const std::exception&) {
    reply.status = current_status();
    if (reply.status.code == Code::kDeadlineExceeded && job.inference.signature != nullptr) {
      job.inference.signature->was_quick = false;
      return std::nullopt;
    }
  }
  count(job, reply.status.code);
  return reply;
}

void Dispatcher::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    wake_.wait(lock, [&] { return is_stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    {
      Job job = std::move(queue_.front());
      queue_.pop_front();
      lock.unlock();
      start(job);
    }
    lock.lock();
  }
}

void Dispatcher::start(Job& job) {
  const BusyCore busy;
  const Clock::time_point began = Clock::now();
  bool is_batched = false;
  const bool is_sound = attempt(job, [&] {
    if (!job.inference.encode) job.inference = job.decode();
    const int64_t rows = batcher_ ? batch_rows(job.inference) : 0;
    is_batched = rows > 0;
    if (is_batched) batcher_->add(job, rows);
  });
  if (!is_sound || is_batched) return;
  run_alone(job);
  note_cost((Clock::now() - began) / options_.workers, 1);
}

void Dispatcher::run_alone(Job& job) {
  Reply reply;
  if (attempt(job, [&] { reply = run(job); })) finish(job, std::move(reply));
}

Reply Dispatcher::run(const Job& job) {
  const Inference& inference = job.inference;
  if (inference.signature == nullptr) return {.body = inference.encode({})};
  const Clock::time_point began = Clock::now();
  const std::vector<Tensor> outputs = inference.run();
  metrics_.count_run(inference.servable->name(), job.api, 1, Clock::now() - began);
  Reply reply{.body = inference.encode(outputs)};
  inference.signature->was_quick = Clock::now() - began < kQuickRun;
  return reply;
}

void Dispatcher::run_batch(std::vector<Job> jobs) {
  const BusyCore busy;
  std::vector<Job> live;
  Clock::time_point deadline = Clock::time_point::max();
  for (Job& job : jobs) {
    if (!attempt(job, [] {})) continue;
    deadline = std::min(deadline, job.deadline);
    live.push_back(std::move(job));
  }
  if (live.empty()) return;

  const Clock::time_point began = Clock::now();
  const Inference& first = live[0].inference;
  const auto have_all_left = [&] {
    return std::ranges::all_of(
        live, [](const Job& job) { return job.is_abandoned && job.is_abandoned(); });
  };
  std::optional<std::vector<std::vector<Tensor>>> outputs;
  if (live.size() > 1 || !first.servable->batching()->allowed_sizes.empty()) {
    try {
      run_within({deadline - began, &is_stopping_, have_all_left},
                 [&] { outputs = run_joined(live); });
      if (!outputs) first.signature->has_row_for_each_input = false;
    } catch (const std::exception&) {
      outputs.reset();  // Running each job alone shows which of them is at fault.
    }
  }
  if (outputs) {
    metrics_.count_run(first.servable->name(), live[0].api, live.size(), Clock::now() - began);
  }
  for (size_t i = 0; i < live.size(); ++i) {
    Job& job = live[i];
    Reply reply;
    if (!outputs) {
      run_alone(job);
    } else if (attempt(job, [&] { reply.body = job.inference.encode((*outputs)[i]); })) {
      finish(job, std::move(reply));
    }
  }
  note_cost((Clock::now() - began) / options_.batch_threads, live.size());
}

bool Dispatcher::attempt(Job& job, FunctionRef<void()> step) {
  const auto has_left = [&] { return job.is_abandoned && job.is_abandoned(); };
  Status status;
  try {
    if (has_left()) fail(Code::kCancelled, "the client has left");
    run_within({job.deadline - Clock::now(), &is_stopping_, has_left}, step);
    return true;
  } catch (const std::exception&) {
    status = current_status();
  }
  if (status.code == Code::kDeadlineExceeded) {
    status.message = fmt::format("the request did not end within its deadline of {:.3g} s",
                                 Seconds(job.deadline - job.arrival).count());
  } else if (status.code == Code::kCancelled && is_stopping_) {
    status = {Code::kUnavailable, "the server is shutting down"};
  }
  finish(job, {std::move(status)});
  return false;
}

void Dispatcher::finish(Job& job, Reply reply) {
  count(job, reply.status.code);
  {
    const std::lock_guard lock(mutex_);
    --pending_;
    pending_bytes_ -= job.bytes;
  }
  job.reply(std::move(reply));
}

void Dispatcher::count(const Job& job, Code code) {
  if (job.api.empty()) return;
  std::string_view model;
  if (job.inference.servable) {
    model = job.inference.servable->name();
  } else if (store_.has_model(job.model)) {
    model = job.model;
  }
  metrics_.count_request(model, job.api, job.entrypoint, code, Clock::now() - job.arrival);
}

void Dispatcher::note_cost(Seconds time, size_t jobs) {
  constexpr double kWeightOfNewest = 0.1;
  const Seconds cost = time / static_cast<double>(jobs);
  const std::lock_guard lock(mutex_);
  cost_ = cost_ == Seconds(0) ? cost : cost_ + (cost - cost_) * kWeightOfNewest;
}

}  // namespace tenon::serve
