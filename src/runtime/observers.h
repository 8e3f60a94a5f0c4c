// Ways to watch a run's steps.
#pragma once

#include <chrono>
#include <vector>

#include "runtime/execution.h"
#include "runtime/flops.h"
#include "runtime/session.h"

namespace tenon::core {

/// Counts and times each step.
class Profiler final : public StepObserver {
 public:
  explicit Profiler(Execution& execution);

  bool before(const Step& step, int32_t at) override;
  void after(const Step& step, int32_t at) override;

  /// The steps that have a node, in order.
  std::vector<StepRecord> finish() &&;

 private:
  using Clock = std::chrono::steady_clock;

  Execution& execution_;
  std::vector<StepRecord> records_;
  std::vector<FlopCounter> counters_;
  std::vector<Shape> input_shapes_;  // Taken beforehand, since a step may use up its inputs.
  Clock::time_point start_;
};

/// Notes where the steps put their outputs, in a placement for each slot.
class PlacementRecorder final : public StepObserver {
 public:
  PlacementRecorder(Execution& execution, std::vector<Placement>& placements);

  bool before(const Step& step, int32_t at) override;
  void after(const Step& step, int32_t at) override;

 private:
  Execution& execution_;
  std::vector<Placement>& placements_;
  std::vector<const void*> viewed_;  // An output in one of these buffers is a view of an input.
};

}  // namespace tenon::core
