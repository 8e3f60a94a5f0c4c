#pragma once

#include <map>
#include <memory>
#include <vector>

#include "graph/op_context.h"
#include "runtime/plan.h"

namespace tenon::core {

/// The errors that kept weights from being computed, by slot. Each is raised only if a live step
/// reads its slot, since a weight may serve a branch that is not taken.
using WeightErrors = std::map<Slot, Error>;

/// Sees each step of a run.
class StepObserver {
 public:
  /// Returns whether the step is to be performed.
  virtual bool before(const Step& step, int32_t at) = 0;
  /// Called for a step that was performed, before its inputs are released.
  virtual void after(const Step& step, int32_t at) = 0;
  /// Returns whether the run is to go on though the step has failed.
  virtual bool recovers(const Step& /*step*/, const Error& /*error*/) { return false; }

 protected:
  ~StepObserver() = default;
};

/// The state of one run of a program at a time: its slots, and what its steps have prepared.
class Execution {
 public:
  Execution(const Plan& plan, const Program& program, const RunServices& services);

  Tensor& operator[](Slot slot) { return slots_[slot]; }

  /// `errors` and `observer` may be null. After an error the execution is not to be used again.
  void run(const WeightErrors* errors, StepObserver* observer);

  // For observers.

  const Program& program() const { return program_; }
  size_t slot_count() const { return slots_.size(); }
  std::span<Tensor* const> inputs(const Step& step) const {
    return std::span(inputs_).subspan(step.inputs.first, step.inputs.count);
  }
  /// Whether the step was live when it was last met.
  bool was_live(int32_t at) const { return ran_[at]; }
  /// Frees what a step has prepared for its next run.
  void forget(int32_t at) { preparations_[at] = {}; }

 private:
  void perform(const Step& step, int32_t at);
  bool is_live(const Step& step) const;
  bool any_ran(Range guards) const;
  void raise_weight_error(const Step& step) const;

  void run_op(const Step& step, int32_t at);
  void hand_on(const Step& step, int input, int output);
  void run_switch(const Step& step);
  bool run_merge(const Step& step);
  void release(Range releases);

  const Plan& plan_;
  const Program& program_;
  RunServices services_;
  const WeightErrors* errors_ = nullptr;
  std::vector<Tensor> slots_;
  std::vector<Tensor*> inputs_;  // Beside the program's.
  std::vector<Preparation> preparations_;
  std::unique_ptr<bool[]> ran_;  // For each step, whether it was live when last met.
};

}  // namespace tenon::core
