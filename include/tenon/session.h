#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tenon/graph.h"
#include "tenon/precision.h"
#include "tenon/tensor.h"
#include "tenon/value_name.h"

namespace tenon {

/// Tensors by name.
using TensorMap = std::map<ValueName, Tensor>;

struct SessionOptions {
  /// The most threads that one run uses, its caller's included. Zero means one for each core.
  int threads = 0;
  /// Refuse a feed whose rank, or any dimension but the first, differs from its placeholder's.
  bool check_feed_shapes = true;
  /// Of the larger convolutions, dense layers and embedding tables.
  Precision precision = Precision::kFloat32;
};

/// Limits on one run, which are checked between its ops. A run that is stopped keeps the effects
/// that it had by then, and the session stays usable.
struct RunOptions {
  /// After this long, the run throws `Code::kDeadlineExceeded`.
  std::optional<std::chrono::duration<double>> timeout = {};
  /// Once any thread sets this flag, the run throws `Code::kCancelled`.
  const std::atomic<bool>* cancel = nullptr;
};

/// A graph with its variables and tables, ready to run. Copies are cheap and share them, and any
/// number of threads may run it at once.
class Session {
 public:
  /// The graph's ops may touch no file. Throws for an eager context, which has no nodes to run.
  explicit Session(const Graph& graph, const SessionOptions& options = {});

  /// Computes `fetches`, in that order, and runs the nodes in `targets` for their effects. Tensors
  /// are named as in "dense/Relu:0", where ":0" may be left out. Any tensor may be fed, and only
  /// what is needed is checked and run. The feeds are left unchanged. A `Value` may stand for its
  /// name, if it belongs to the session's graph. Throws `Error`.
  std::vector<Tensor> run(const TensorMap& feeds, const ValueNames& fetches,
                          const ValueNames& targets = {}, const RunOptions& options = {}) const;

  Graph graph() const;

 private:
  friend struct Handles;
  struct Impl;

  explicit Session(std::shared_ptr<Impl> impl);

  std::shared_ptr<Impl> impl_;
};

}  // namespace tenon
