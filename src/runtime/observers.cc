#include "runtime/observers.h"

#include <algorithm>
#include <utility>

#include "graph/op.h"

namespace tenon::core {

Profiler::Profiler(Execution& execution) : execution_(execution) {
  for (const Step& step : execution.program().steps) {
    records_.push_back(step.node != nullptr ? StepRecord{step.node->name, step.node->op}
                                            : StepRecord{});
    counters_.push_back(step.node != nullptr ? flop_counter(*step.node) : nullptr);
  }
}

bool Profiler::before(const Step& step, int32_t at) {
  input_shapes_.clear();
  if (counters_[at] != nullptr) {
    for (const Tensor* input : execution_.inputs(step)) input_shapes_.push_back(input->shape());
  }
  start_ = Clock::now();
  return true;
}

void Profiler::after(const Step& step, int32_t at) {
  StepRecord& record = records_[at];
  record.seconds += std::chrono::duration<double>(Clock::now() - start_).count();
  if (!execution_.was_live(at)) return;
  ++record.count;
  if (counters_[at] != nullptr && execution_[step.outputs.first].is_valid()) {
    record.flops +=
        counters_[at](*step.node, input_shapes_, execution_[step.outputs.first].shape());
  }
}

std::vector<StepRecord> Profiler::finish() && {
  std::erase_if(records_, [](const StepRecord& record) { return record.op.empty(); });
  return std::move(records_);
}

PlacementRecorder::PlacementRecorder(Execution& execution, std::vector<Placement>& placements)
    : execution_(execution), placements_(placements) {
  placements.assign(execution.slot_count(), {});
}

bool PlacementRecorder::before(const Step& step, int32_t /*at*/) {
  if (step.kind != Step::Kind::kOp) return true;
  viewed_.clear();
  uint32_t overwritable = step.node->def->may_overwrite.bits();
  for (const Tensor* input : execution_.inputs(step)) {
    const bool is_overwritten = (overwritable & 1) != 0 && is_unique(*input);
    if (input->is_valid() && !is_overwritten) viewed_.push_back(TensorStorage::buffer(*input));
    overwritable >>= 1;
  }
  return true;
}

void PlacementRecorder::after(const Step& step, int32_t /*at*/) {
  if (step.kind != Step::Kind::kOp) return;
  for (int32_t output = 0; output < step.outputs.count; ++output) {
    const Slot slot = step.outputs.first + output;
    if (!execution_[slot].is_valid()) continue;
    Placement& placement = placements_[slot] = placement_of(execution_[slot]);
    placement.node = step.node->name;
    placement.output = output;
    if (std::ranges::find(viewed_, placement.block) != viewed_.end()) placement.bytes = 0;
  }
}

}  // namespace tenon::core
