#include "api/optimizer_slots.h"

#include "ops/emit/emit.h"
#include "ops/state/variable.h"
#include "runtime/eager_builder.h"
#include "transforms/trace.h"

namespace tenon {

OptimizerState::OptimizerState() : slots_(std::make_shared<core::OptimizerSlots>()) {}

namespace core {
namespace {

/// A loop that makes its optimiser anew at each step would train without momentum, and look fine.
void refuse_second_temporary(const std::vector<Value>& handles, std::string_view op) {
  for (const Value& handle : handles) {
    if (static_cast<EagerBuilder&>(GraphBuilder::owner(handle)).mark_variable(handle, op)) continue;
    fail(Code::kFailedPrecondition,
         "the variable '{}' is stepped by a second temporary optimiser, which knows nothing of the "
         "first. Make the optimiser once, before the loop, as in `const Adam adam{{...}};`",
         producer_of(handle).name);
  }
}

}  // namespace

OptimizerSlots::ForStep::ForStep(const OptimizerState& state, const std::vector<Value>& handles,
                                 std::string_view op) {
  const bool is_temporary = state.slots_.use_count() <= 1;
  slots_ = state.slots_ ? state.slots_ : std::make_shared<OptimizerSlots>();
  lock_ = std::unique_lock(slots_->mutex_);
  for (const Value& handle : handles) {
    handles_.push_back(Trace::captured_source(handle));
    require(&GraphBuilder::owner(handles_.back()) == &GraphBuilder::owner(handles_.front()),
            "the variable '{}' belongs to another graph", producer_of(handle).name);
  }
  if (is_eager()) {
    if (is_temporary) refuse_second_temporary(handles_, op);
    std::erase_if(slots_->eager_, [](const auto& entry) { return entry.first.expired(); });
  } else if (GraphBuilder::open_trace() != nullptr) {
    trace_key_ =
        std::to_string(reinterpret_cast<uintptr_t>(&GraphBuilder::owner(handles_.front())));
    for (const Value& handle : handles_) trace_key_ += " " + variable_key(producer_of(handle));
  }
}

bool OptimizerSlots::ForStep::is_eager() const {
  return GraphBuilder::owner(handles_.front()).is_eager();
}

Value OptimizerSlots::ForStep::slot(size_t index, const std::string& role,
                                    FunctionRef<Value()> make) {
  if (!is_eager() && trace_key_.empty()) return make();
  ByRole& known = is_eager() ? slots_->eager_[*storage<ObjectPtr>(fact_of(handles_[index]).value)]
                             : slots_->traced_[trace_key_][index];
  Value& kept = known[role];
  if (!kept.is_valid()) kept = make();
  return kept;
}

Value OptimizerSlots::ForStep::shared_slot(const std::string& role, FunctionRef<Value()> make) {
  if (!is_eager()) return slot(0, role, make);
  Value& kept = slots_->shared_[&GraphBuilder::owner(handles_.front())][role];
  if (!kept.is_valid()) kept = make();
  return kept;
}

}  // namespace core
}  // namespace tenon
