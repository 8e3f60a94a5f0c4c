#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "ops/nn/product.h"
#include "runtime/check.h"
#include "runtime/execution.h"
#include "runtime/fusion/fuse.h"
#include "runtime/observers.h"
#include "tensor/buffer_pool.h"
#include "transforms/lower.h"

namespace tenon::core {
namespace {

Body optimize(Body body, const FunctionLibrary& library, const SessionConfig& config) {
  body = lower(std::move(body), library,
               config.precision == Precision::kFloat32 ? Tables::kLeave : Tables::kHoist);
  check_runnable(body);
  if (!config.fuse) return body;
  body = fuse(std::move(body), config.precision);
  check_runnable(body);
  return body;
}

bool forbid_fusion(const WeightErrors& errors) {
  return std::ranges::any_of(
      errors, [](const auto& failure) { return failure.second.code() == kCannotFold; });
}

}  // namespace

struct Executable::RunState {
  explicit RunState(const Executable& owner)
      : pool(owner.shared_pool_ != nullptr ? *owner.shared_pool_ : own_pool),
        execution(owner.plan_, owner.plan_.main,
                  {.threads = owner.threads_,
                   .pool = owner.reuses_buffers_ ? &pool : nullptr,
                   .environment = &owner.environment_}) {}

  void drop_weights(const Plan& plan) {
    if (!std::exchange(weights, nullptr)) return;
    for (const Slot slot : plan.weights) execution[slot] = {};
  }

  BufferPool own_pool;
  BufferPool& pool;
  Execution execution;
  std::shared_ptr<const PlanWeights> weights;  // Those that are in the execution's slots.
  bool was_used = false;                       // Since the reclaimer last came by.
};

Executable::Executable(std::function<Body()> make_body, size_t argument_count,
                       const FunctionLibrary& library, const SessionConfig& config,
                       Environment& environment, BufferPool* shared_pool)
    : make_body_(std::move(make_body)),
      library_(library),
      plan_(make_plan(optimize(make_body_(), library, config), argument_count)),
      threads_(config.threads),
      reuses_buffers_(config.reuse_buffers),
      environment_(environment),
      shared_pool_(shared_pool),
      setup_(plan_, environment, threads_),
      reclaimer_(environment.resources().singleton<Reclaimer>()) {
  std::vector<bool> is_weight(plan_.slot_count, false);
  for (const Slot slot : plan_.weights) is_weight[slot] = true;
  for (const Slot slot : plan_.result_slots) result_is_weight_.push_back(is_weight[slot]);
  reclaimer_->add(*this);
}

Executable::~Executable() { reclaimer_->remove(*this); }

void Executable::prepare() { load_weights(*acquire_state()); }

std::vector<Tensor> Executable::run(FunctionRef<Tensor(size_t)> argument,
                                    std::vector<StepRecord>* profile,
                                    std::vector<Placement>* placements) {
  // An error drops the state, with whatever is in its slots.
  std::unique_ptr<RunState> state = acquire_state();
  Execution& execution = state->execution;
  if (!state->weights || !setup_.is_current(*state->weights)) load_weights(*state);
  const WeightErrors* errors = state->weights->errors.empty() ? nullptr : &state->weights->errors;
  if (errors != nullptr && forbid_fusion(*errors))
    return unfused().run(argument, profile, placements);
  for (size_t i = 0; i < plan_.arguments.size(); ++i) {
    if (plan_.arguments[i] != kNoSlot) execution[plan_.arguments[i]] = argument(i);
  }
  if (profile != nullptr) {
    Profiler profiler(execution);
    execution.run(errors, &profiler);
    *profile = std::move(profiler).finish();
  } else if (placements != nullptr) {
    PlacementRecorder recorder(execution, *placements);
    execution.run(errors, &recorder);
  } else {
    execution.run(errors, nullptr);
  }
  std::vector<Tensor> results = take_results(*state);

  if (shared_pool_ == nullptr) state->pool.end_round();
  state->was_used = true;
  const size_t kept = state->own_pool.idle_bytes();
  {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(state));
  }
  reclaimer_->note_run(kept);
  return results;
}

std::unique_ptr<Executable::RunState> Executable::acquire_state() {
  {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<RunState> state = std::move(idle_.back());
      idle_.pop_back();
      return state;
    }
  }
  return std::make_unique<RunState>(*this);
}

void Executable::load_weights(RunState& state) {
  state.drop_weights(plan_);
  std::unique_lock lock(mutex_);
  if (!weights_ || !setup_.is_current(*weights_)) {
    const bool were_outdated = std::exchange(weights_, nullptr) != nullptr;
    lock.unlock();
    // Other plans may hold the same old values, and might never run again to notice.
    if (were_outdated) reclaimer_->release_outdated();
    auto weights = std::make_shared<const PlanWeights>(setup_.run());
    lock.lock();
    weights_ = std::move(weights);
  }
  state.weights = weights_;
  lock.unlock();
  for (size_t i = 0; i < plan_.weights.size(); ++i) {
    state.execution[plan_.weights[i]] = state.weights->values[i];
  }
}

Executable& Executable::unfused() {
  const std::lock_guard lock(unfused_mutex_);
  if (!unfused_) {
    const SessionConfig config{
        .threads = threads_.count(), .fuse = false, .reuse_buffers = reuses_buffers_};
    unfused_ = std::make_unique<Executable>(make_body_, plan_.arguments.size(), library_, config,
                                            environment_, shared_pool_);
  }
  return *unfused_;
}

size_t Executable::release_unused() {
  // Buffers that are fewer than this are not worth having to allocate again.
  constexpr size_t kFewBytes = 256 << 10;
  const std::lock_guard lock(mutex_);
  // The last state stays, so that the plan's next run need not work out its shapes again.
  const RunState* const last = idle_.empty() ? nullptr : idle_.back().get();
  std::erase_if(idle_, [&](const auto& state) { return !state->was_used && state.get() != last; });
  size_t kept = 0;
  for (const std::unique_ptr<RunState>& state : idle_) {
    const bool was_used = std::exchange(state->was_used, false);
    if (!was_used && state->own_pool.idle_bytes() > kFewBytes) state->own_pool.clear();
    kept += state->own_pool.idle_bytes();
  }
  return kept;
}

void Executable::release_outdated() {
  const std::lock_guard lock(mutex_);
  if (weights_ && !setup_.is_current(*weights_)) weights_ = nullptr;
  for (const std::unique_ptr<RunState>& state : idle_) {
    if (state->weights != weights_) state->drop_weights(plan_);
  }
}

std::vector<Tensor> Executable::take_results(RunState& state) const {
  std::vector<Tensor> results;
  results.reserve(plan_.results.size());
  for (const Slot slot : plan_.result_slots) {
    if (state.execution[slot].is_valid()) {
      results.push_back(state.execution[slot]);
      continue;
    }
    const auto failed = state.weights->errors.find(slot);
    if (failed != state.weights->errors.end()) throw Error(failed->second);
    fail("'{}' has no value: it is in a branch that was not taken",
         plan_.nodes[plan_.results[results.size()].node].name);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (!result_is_weight_[i]) state.execution[plan_.result_slots[i]] = {};
  }
  for (const Slot slot : plan_.arguments) {
    if (slot != kNoSlot) state.execution[slot] = {};
  }
  return results;
}

}  // namespace tenon::core
