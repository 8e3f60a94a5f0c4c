#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/environment.h"
#include "graph/graph.h"
#include "runtime/placement.h"
#include "tenon/precision.h"

namespace tenon::core {

struct SessionConfig {
  /// The most threads that one run uses, its caller's included. Zero means one for each core.
  int threads = 0;
  /// Refuse a feed whose rank, or any dimension but the first, differs from its placeholder's.
  bool check_feed_shapes = true;
  /// Of the products and tables that fusion packs.
  Precision precision = Precision::kFloat32;
  /// Fuse ops and pack weights.
  bool fuse = true;
  /// Recycle buffers, and overwrite inputs that are no longer needed.
  bool reuse_buffers = true;
  /// What the graph's ops may read and write. If null, no file at all.
  std::shared_ptr<FileSystem> files = {};
};

struct Feed {
  /// A tensor's name, with or without ":0".
  std::string_view name;
  Tensor value;
};

/// One step of a plan, as a run found it.
struct StepRecord {
  std::string node;
  std::string op;
  /// How often it ran, which is zero in a branch that was not taken.
  int64_t count = 0;
  double seconds = 0;
  /// Over all its runs. Only matrix products and convolutions are counted.
  double flops = 0;
};

struct RunRequest {
  std::span<const Feed> feeds = {};
  std::span<const std::string> fetches = {};
  /// Nodes to run for their effects.
  std::span<const std::string> targets = {};
  /// If set, receives the steps in order, apart from those that compute weights once.
  std::vector<StepRecord>* profile = nullptr;
  /// If set, and `profile` is not, receives where those steps last put each of their outputs.
  std::vector<Placement>* placements = nullptr;
  /// Makes the plan and computes its weights, but runs nothing else and gives no tensors.
  bool only_prepares = false;
};

/// A graph with its variables, tables and plans. Any number of threads may run it at once.
class Session {
 public:
  Session(std::shared_ptr<const Graph> graph, SessionConfig config);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// The fetched tensors, which share their elements with nothing. Only what they and the targets
  /// need is checked and run.
  std::vector<Tensor> run(const RunRequest& request);

  /// Lets `work` use the variables and run executables of its own, under the conditions of `run`.
  void enter(FunctionRef<void(Environment&)> work);

  const Graph& graph() const;
  const SessionConfig& config() const;
  Resources& resources();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::core
