// Running a graph's small nodes one by one, with no plan. Planning a node costs about ten times as
// much as running it on a few numbers, and fusion would gain nothing there.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "graph/op_context.h"

namespace tenon::core {

/// It remembers what each node has prepared, so a node costs the same whichever others run with it.
class NodeInterpreter {
 public:
  /// The most elements that a tensor may have for its readers to be interpreted.
  static constexpr int64_t kMostElements = 512;

  explicit NodeInterpreter(const Graph& graph) : graph_(graph) {}

  /// Whether the node can run without a plan, and would gain nothing from one if its inputs are
  /// small. Products do gain, and so do large constants and variables, which plans may pack.
  bool suits(NodeId id);

  /// Runs a node that it suits, and gives its outputs. An input that is at its last use may be
  /// taken or overwritten.
  void run(NodeId id, std::span<Tensor* const> inputs, const bool* is_last_use,
           std::vector<Tensor>& outputs, const RunServices& services);

 private:
  struct Entry {
    bool suits = false;
    Node node = {};  // With its types resolved.
    size_t output_count = 0;
    Preparation preparation = {};
  };

  Entry make_entry(NodeId id) const;

  const Graph& graph_;
  std::vector<std::unique_ptr<Entry>> entries_;
};

}  // namespace tenon::core
