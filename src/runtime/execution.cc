// A run goes once down a fixed list of steps, jumping back at the end of a loop for as long as one
// of its NextIterations is live. A step with a dead input or guard does nothing, and so its outputs
// are dead too.
#include "runtime/execution.h"

#include <utility>

#include "base/fork.h"
#include "base/interruption.h"
#include "graph/evaluate.h"
#include "graph/op.h"
#include "ops/flow/control.h"
#include "tensor/buffer_pool.h"

namespace tenon::core {
namespace {

template <class T>
std::span<const T> part(const std::vector<T>& array, Range range) {
  return {array.data() + range.first, static_cast<size_t>(range.count)};
}

}  // namespace

Execution::Execution(const Plan& plan, const Program& program, const RunServices& services)
    : plan_(plan),
      program_(program),
      services_(services),
      slots_(plan.slot_count),
      preparations_(program.steps.size()),
      ran_(std::make_unique<bool[]>(program.steps.size())) {
  inputs_.reserve(program.inputs.size());
  for (const Slot slot : program.inputs) inputs_.push_back(&slots_[slot]);
}

void Execution::run(const WeightErrors* errors, StepObserver* observer) {
  errors_ = errors;
  Watch* const watch = Watch::current();
  const Step* const steps = program_.steps.data();
  const auto step_count = static_cast<int32_t>(program_.steps.size());
  for (int32_t at = 0; at < step_count; ++at) {
    const Step& step = steps[at];
    if (step.kind == Step::Kind::kLoopEnd && any_ran(step.guards)) {
      // Polling here stops even a loop that has no ops.
      if (watch != nullptr) watch->poll(1);
      for (const int32_t enter : part(program_.guards, step.expiring)) ran_[enter] = false;
      at = step.loop_begin;
      continue;
    }
    ForkGuard::give_way();
    if (watch != nullptr && step.kind == Step::Kind::kOp) [[unlikely]] {
      watch->poll(1 + (step.inputs.count > 0 ? inputs_[step.inputs.first]->size() : 0));
    }
    if (observer == nullptr || observer->before(step, at)) [[likely]] {
      try {
        perform(step, at);
      } catch (const Error& error) {
        if (observer == nullptr || !observer->recovers(step, error)) throw;
      }
      if (observer != nullptr) [[unlikely]] {
        observer->after(step, at);
      }
    }
    release(step.releases);
  }
}

[[gnu::always_inline]] inline void Execution::perform(const Step& step, int32_t at) {
  switch (step.kind) {
    case Step::Kind::kOp:
      ran_[at] = is_live(step);
      if (ran_[at]) run_op(step, at);
      break;
    case Step::Kind::kForward:
      ran_[at] = is_live(step);
      if (ran_[at]) hand_on(step, 0, 0);
      break;
    case Step::Kind::kSwitch:
      ran_[at] = is_live(step);
      if (ran_[at]) run_switch(step);
      break;
    case Step::Kind::kMerge: ran_[at] = run_merge(step); break;
    case Step::Kind::kExit:
      // It is dead in all iterations but the last, and must stay live after that one.
      if (is_live(step)) {
        ran_[at] = true;
        hand_on(step, 0, 0);
      }
      break;
    case Step::Kind::kLoopCond:
      ran_[at] = is_live(step);
      if (ran_[at]) {
        hand_on(step, 0, 0);
        Tensor& condition = slots_[step.outputs.first];
        if (condition.rank() != 0) condition = Tensor::scalar(is_true(condition));
      }
      break;
    case Step::Kind::kGate: ran_[at] = is_live(step); break;
    case Step::Kind::kTrigger: ran_[at] = true; break;
    case Step::Kind::kLoopBegin:
      for (const int32_t exit : part(program_.guards, step.guards)) ran_[exit] = false;
      break;
    case Step::Kind::kLoopEnd: break;
  }
}

[[gnu::always_inline]] inline bool Execution::is_live(const Step& step) const {
  for (const int32_t guard : part(program_.guards, step.guards)) {
    if (!ran_[guard]) return false;
  }
  for (const Tensor* input : part(inputs_, step.inputs)) {
    if (input->is_valid()) continue;
    if (errors_ != nullptr) raise_weight_error(step);
    return false;
  }
  return true;
}

inline bool Execution::any_ran(Range guards) const {
  for (const int32_t guard : part(program_.guards, guards)) {
    if (ran_[guard]) return true;
  }
  return false;
}

/// Raises the error of a failed weight, unless the step has an input that is truly dead.
void Execution::raise_weight_error(const Step& step) const {
  const Error* first = nullptr;
  for (const Slot slot : part(program_.inputs, step.inputs)) {
    const auto failed = errors_->find(slot);
    if (failed != errors_->end()) {
      if (first == nullptr) first = &failed->second;
    } else if (!slots_[slot].is_valid() && step.kind != Step::Kind::kMerge) {
      return;
    }
  }
  if (first != nullptr) throw Error(*first);
}

inline void Execution::run_op(const Step& step, int32_t at) {
  const RunPorts ports{.inputs = inputs_.data() + step.inputs.first,
                       .is_last_use = program_.is_last_use.get() + step.inputs.first,
                       .outputs = slots_.data() + step.outputs.first,
                       .is_needed = plan_.is_needed.get() + step.outputs.first};
  run_node(*step.node, ports, preparations_[at], services_);
}

[[gnu::always_inline]] inline void Execution::hand_on(const Step& step, int input, int output) {
  const Slot slot = step.outputs.first + output;
  if (!plan_.is_needed[slot]) return;
  Tensor& from = *inputs_[step.inputs.first + input];
  if (program_.is_last_use[step.inputs.first + input]) {
    slots_[slot] = std::move(from);
  } else {
    slots_[slot] = from;
  }
}

inline void Execution::run_switch(const Step& step) {
  const Tensor& predicate = *inputs_[step.inputs.first + 1];
  if (predicate.rank() != 0) {
    fail("{}: the predicate must be a scalar, but has the shape {}", describe(*step.node),
         predicate.shape());
  }
  hand_on(step, 0, *predicate.data<bool>() ? 1 : 0);
}

inline bool Execution::run_merge(const Step& step) {
  for (int32_t input = 0; input < step.inputs.count; ++input) {
    if (!inputs_[step.inputs.first + input]->is_valid()) continue;
    hand_on(step, input, 0);
    if (plan_.is_needed[step.outputs.first + 1]) {
      slots_[step.outputs.first + 1] = Tensor::scalar(input);
    }
    return true;
  }
  if (errors_ != nullptr) raise_weight_error(step);
  return false;
}

[[gnu::always_inline]] inline void Execution::release(Range releases) {
  for (const Slot slot : part(program_.releases, releases)) {
    Tensor& tensor = slots_[slot];
    if (!tensor.is_valid()) continue;
    if (services_.pool != nullptr) {
      services_.pool->recycle(tensor);
    } else {
      tensor = {};
    }
  }
}

}  // namespace tenon::core
