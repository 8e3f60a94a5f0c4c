#pragma once

#include <memory>
#include <vector>

#include "graph/environment.h"
#include "runtime/execution.h"
#include "runtime/weight_store.h"

namespace tenon::core {

class Variable;

/// What a plan's setup gives its runs.
struct PlanWeights {
  /// Of the variables, from before they were read.
  std::vector<uint64_t> versions;
  /// For the plan's weight slots.
  std::vector<Tensor> values;
  WeightErrors errors;
};

/// Gets a plan's weights from its session's store, and runs the steps of the plan's setup that the
/// missing or outdated ones need.
class Setup {
 public:
  /// `plan` and `environment` must outlive this.
  Setup(const Plan& plan, Environment& environment, Threads threads);

  PlanWeights run() const;
  /// Whether `run` would give the same again.
  bool is_current(const PlanWeights& weights) const;

 private:
  class Filler;

  const Plan& plan_;
  const RunServices services_;
  const std::shared_ptr<WeightStore> store_;
  std::vector<std::shared_ptr<Variable>> variables_;
  /// For each step. Null for a constant that no other step reads, which the graph holds already.
  std::vector<std::shared_ptr<WeightStore::Entry>> entries_;
};

}  // namespace tenon::core
