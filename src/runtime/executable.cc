#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "ops/state/variable.h"
#include "runtime/check.h"
#include "runtime/execution.h"
#include "runtime/fusion/fuse.h"
#include "tensor/buffer_pool.h"
#include "tensor/lasting.h"
#include "transforms/lower.h"

namespace tenon::core {
namespace {

Body optimize(Body body, const FunctionLibrary& library, const SessionConfig& config) {
  body = lower(std::move(body), library);
  check_runnable(body);
  if (!config.fuse) return body;
  body = fuse(std::move(body));
  check_runnable(body);
  return body;
}

}  // namespace

struct Executable::Weights {
  std::vector<uint64_t> versions;  // Of the variables, from before they were read.
  std::vector<Tensor> values;      // For the plan's weight slots.
  WeightErrors errors;
};

struct Executable::RunState {
  explicit RunState(const Executable& owner)
      : pool(owner.shared_pool_ != nullptr ? *owner.shared_pool_ : own_pool),
        execution(owner.plan_, owner.plan_.main,
                  {.threads = owner.threads_,
                   .pool = owner.reuses_buffers_ ? &pool : nullptr,
                   .environment = &owner.environment_}) {}

  BufferPool own_pool;
  BufferPool& pool;
  Execution execution;
  std::shared_ptr<const Weights> weights;  // Those that are in the execution's slots.
};

Executable::Executable(Body body, size_t argument_count, const FunctionLibrary& library,
                       const SessionConfig& config, Environment& environment,
                       BufferPool* shared_pool)
    : plan_(make_plan(optimize(std::move(body), library, config), argument_count)),
      threads_(config.threads),
      reuses_buffers_(config.reuse_buffers),
      environment_(environment),
      shared_pool_(shared_pool) {
  for (const Node* node : plan_.variables) {
    variables_.push_back(variable_for(*node, environment.resources()));
  }
  std::vector<bool> is_weight(plan_.slot_count, false);
  for (const Slot slot : plan_.weights) is_weight[slot] = true;
  for (const Slot slot : plan_.result_slots) result_is_weight_.push_back(is_weight[slot]);
}

Executable::~Executable() = default;

std::vector<Tensor> Executable::run(FunctionRef<Tensor(size_t)> argument,
                                    std::vector<StepRecord>* profile,
                                    std::vector<Placement>* placements) {
  const LastingMemory packed_weights;
  // An error drops the state, with whatever is in its slots.
  std::unique_ptr<RunState> state = acquire_state();
  Execution& execution = state->execution;
  if (!state->weights || !are_current(*state->weights)) {
    state->weights = current_weights();
    for (size_t i = 0; i < plan_.weights.size(); ++i) {
      execution[plan_.weights[i]] = state->weights->values[i];
    }
  }
  for (size_t i = 0; i < plan_.arguments.size(); ++i) {
    if (plan_.arguments[i] != kNoSlot) execution[plan_.arguments[i]] = argument(i);
  }
  execution.run(state->weights->errors, profile, placements);
  std::vector<Tensor> results = take_results(*state);

  state->pool.end_round();
  const std::lock_guard lock(idle_mutex_);
  idle_.push_back(std::move(state));
  return results;
}

std::unique_ptr<Executable::RunState> Executable::acquire_state() {
  {
    const std::lock_guard lock(idle_mutex_);
    if (!idle_.empty()) {
      std::unique_ptr<RunState> state = std::move(idle_.back());
      idle_.pop_back();
      return state;
    }
  }
  return std::make_unique<RunState>(*this);
}

bool Executable::are_current(const Weights& weights) const {
  // What failed for want of memory may succeed now.
  const auto may_pass = [](const auto& failure) {
    return failure.second.code() == Code::kResourceExhausted;
  };
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i]->version() != weights.versions[i]) return false;
  }
  return std::none_of(weights.errors.begin(), weights.errors.end(), may_pass);
}

std::shared_ptr<const Executable::Weights> Executable::current_weights() {
  const std::lock_guard lock(weights_mutex_);
  if (weights_ && are_current(*weights_)) return weights_;
  weights_ = nullptr;

  auto weights = std::make_shared<Weights>();
  for (const auto& variable : variables_) weights->versions.push_back(variable->version());
  // Without a pool, so that each weight takes no more memory than it needs.
  Execution setup(plan_, plan_.setup, {.threads = threads_, .environment = &environment_});
  weights->errors = setup.run_setup();
  for (const Slot slot : plan_.weights) weights->values.push_back(std::move(setup[slot]));
  return weights_ = std::move(weights);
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
