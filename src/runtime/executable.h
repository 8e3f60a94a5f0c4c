#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "base/threads.h"
#include "graph/environment.h"
#include "graph/function.h"
#include "runtime/plan.h"
#include "runtime/session.h"

namespace tenon {
class BufferPool;
}

namespace tenon::core {

class Variable;

/// A body made ready to run: its plan, its weights, and the state of its idle runs. Any number of
/// threads may run it at once.
class Executable {
 public:
  /// The body is in dependency order. Throws if it cannot run. `environment` must outlive this.
  /// So must `shared_pool`, if given: runs then draw on it, and must take turns.
  Executable(Body body, size_t argument_count, const FunctionLibrary& library,
             const SessionConfig& config, Environment& environment,
             BufferPool* shared_pool = nullptr);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Whether a run may keep an argument's buffer, as by assigning it to a variable.
  bool may_keep_arguments() const { return plan_.has_writes; }

  /// `argument(i)` gives each argument that is needed. Results may share their buffers.
  std::vector<Tensor> run(FunctionRef<Tensor(size_t)> argument,
                          std::vector<StepRecord>* profile = nullptr,
                          std::vector<Placement>* placements = nullptr);

 private:
  struct Weights;
  struct RunState;

  std::unique_ptr<RunState> acquire_state();
  bool are_current(const Weights& weights) const;
  std::shared_ptr<const Weights> current_weights();
  std::vector<Tensor> take_results(RunState& state) const;

  const Plan plan_;
  const Threads threads_;
  const bool reuses_buffers_;
  Environment& environment_;
  BufferPool* const shared_pool_;
  std::vector<std::shared_ptr<Variable>> variables_;
  std::vector<bool> result_is_weight_;

  std::mutex weights_mutex_;
  std::shared_ptr<const Weights> weights_;
  std::mutex idle_mutex_;
  std::vector<std::unique_ptr<RunState>> idle_;
};

}  // namespace tenon::core
