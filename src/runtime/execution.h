#pragma once

#include <map>
#include <memory>
#include <vector>

#include "graph/op_context.h"
#include "runtime/plan.h"
#include "runtime/session.h"

namespace tenon {
class Watch;
}  // namespace tenon

namespace tenon::core {

/// The errors that kept weights from being computed, by slot. Each is raised only if a live step
/// reads its slot, since a weight may serve a branch that is not taken.
using WeightErrors = std::map<Slot, Error>;

/// The state of one run of a program at a time: its slots, and what its steps have prepared.
class Execution {
 public:
  Execution(const Plan& plan, const Program& program, const RunServices& services);

  Tensor& operator[](Slot slot) { return slots_[slot]; }

  /// Runs a plan's main program. After an error the execution is not to be used again.
  void run(const WeightErrors& errors, std::vector<StepRecord>* profile,
           std::vector<Placement>* placements);
  /// Runs a plan's setup, which goes on past errors.
  WeightErrors run_setup();

 private:
  /// Calls `take(step, at)` to perform each step in its turn.
  template <class Take>
  void run_steps(const Take& take);
  void run_watched(Watch& watch);
  void run_profiled(std::vector<StepRecord>& profile);
  void run_noting(std::vector<Placement>& placements);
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
