#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/threads.h"
#include "graph/environment.h"
#include "graph/function.h"
#include "runtime/plan.h"
#include "runtime/reclaimer.h"
#include "runtime/session.h"
#include "runtime/setup.h"

namespace tenon {
class BufferPool;
}

namespace tenon::core {

/// A body made ready to run: its plan, its weights, and the state of its idle runs. Any number of
/// threads may run it at once.
class Executable final : private Reclaimer::Holder {
 public:
  /// `make_body` gives the body in dependency order. It is called a second time only if the weights
  /// turn out not to suit fusion. Throws if the body cannot run. `library` and `environment` must
  /// outlive this. So must `shared_pool`, if given: runs then draw on it, and must take turns. Its
  /// owner ends its rounds.
  Executable(std::function<Body()> make_body, size_t argument_count, const FunctionLibrary& library,
             const SessionConfig& config, Environment& environment,
             BufferPool* shared_pool = nullptr);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  /// Whether a run may keep an argument's buffer, as by assigning it to a variable.
  bool may_keep_arguments() const { return plan_.has_writes; }

  /// Computes the weights, which the first run does otherwise.
  void prepare();

  /// `argument(i)` gives each argument that is needed. Results may share their buffers.
  std::vector<Tensor> run(FunctionRef<Tensor(size_t)> argument,
                          std::vector<StepRecord>* profile = nullptr,
                          std::vector<Placement>* placements = nullptr);

 private:
  struct RunState;

  std::unique_ptr<RunState> acquire_state();
  void load_weights(RunState& state);
  Executable& unfused();
  std::vector<Tensor> take_results(RunState& state) const;
  size_t release_unused() override;
  void release_outdated() override;

  const std::function<Body()> make_body_;
  const FunctionLibrary& library_;
  const Plan plan_;
  const Threads threads_;
  const bool reuses_buffers_;
  Environment& environment_;
  BufferPool* const shared_pool_;
  const Setup setup_;
  const std::shared_ptr<Reclaimer> reclaimer_;
  std::vector<bool> result_is_weight_;

  std::mutex unfused_mutex_;
  std::unique_ptr<Executable> unfused_;

  std::mutex mutex_;
  std::shared_ptr<const PlanWeights> weights_;
  std::vector<std::unique_ptr<RunState>> idle_;  // The most recently used last.
};

}  // namespace tenon::core
