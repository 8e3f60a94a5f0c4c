#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "tenon/train.h"
#include "tensor/dtypes.h"

namespace tenon::core {

/// What an `OptimizerState` holds: the slots, which are the further variables in which an optimiser
/// remembers earlier steps. Safe to use from many threads.
class OptimizerSlots {
 public:
  /// Gives the slots for one step of some variables.
  class ForStep {
   public:
    /// `handles` are those of the variables. Throws if `state` belongs to a temporary optimiser and
    /// another temporary has stepped one of the eager variables with `op`.
    ForStep(const OptimizerState& state, const std::vector<Value>& handles, std::string_view op);

    /// Whether the variables are eager, though the step may be traced.
    bool is_eager() const;
    /// The slot of the variable at `index`. `make` is called if it has none yet for this role.
    Value slot(size_t index, const std::string& role, FunctionRef<Value()> make);
    /// The same for what the optimiser holds once, whichever variables it steps.
    Value shared_slot(const std::string& role, FunctionRef<Value()> make);

   private:
    std::shared_ptr<OptimizerSlots> slots_;
    std::unique_lock<std::mutex> lock_;
    std::vector<Value> handles_;  // As they are outside all traces.
    std::string trace_key_;       // Names the whole list, if a trace steps a graph's variables.
  };

 private:
  using ByRole = std::map<std::string, Value>;

  std::mutex mutex_;
  /// By eager variable, which this does not keep alive.
  std::map<std::weak_ptr<Object>, ByRole, std::owner_less<>> eager_;
  /// By eager context, which the slots keep alive.
  std::map<const GraphBuilder*, ByRole> shared_;
  /// By graph and list of variables, so that all the traces of one training step share their slots.
  std::map<std::string, std::map<size_t, ByRole>> traced_;
};

}  // namespace tenon::core
