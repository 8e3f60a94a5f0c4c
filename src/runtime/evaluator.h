// Incremental evaluation. A read walks back from the requested values until it meets cached ones.
// The nodes in between run a cell at a time (see dependence.h), each as an executable whose results
// are the values to cache next, or node by node if its tensors are small. A cell is the same
// whichever input has changed, so an edit needs nothing that a full run has not prepared.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "graph/op_context.h"
#include "runtime/dependence.h"
#include "runtime/executable.h"
#include "runtime/interpreter.h"
#include "tenon/evaluator.h"
#include "tensor/buffer_pool.h"

namespace tenon::core {

/// The public `Evaluator` states the contracts. An output whose index is `kEffect` stands for its
/// node's effect. The tensors that go in and come out here are shared, and nobody may change them.
class Evaluator {
 public:
  struct Assignment {
    Output target;
    Tensor value;
  };

  /// The session must outlive this.
  Evaluator(Session& session, std::vector<Output> outputs);

  /// The dtype and shape that an input or a variable takes. Throws for any other target.
  Fact accepted_by(Output target);
  /// Makes all the assignments, or none if one is invalid.
  void assign(std::span<const Assignment> assignments);

  std::vector<Tensor> read(std::span<const Output> fetches);
  /// Draws random values and repeats effects, then reads the outputs, followed by `more`.
  std::vector<Tensor> evaluate(std::span<const Output> more = {});

  void freeze(NodeId id);
  void unfreeze(NodeId id);
  void keep(NodeId id);

  /// The nodes that the outputs, or any other value that was read, depend on.
  const std::vector<NodeId>& used_nodes();
  /// The output's dtype and shape as far as they are known, and its value if that is cached or
  /// cheap.
  const Fact& fact(Output output);
  ValueStatus status(Output output);
  size_t activation_bytes();

 private:
  struct NodeState {
    /// An ancestor has changed since it was computed. The readers of a stale node are stale too.
    bool is_stale = true;
    /// Whether `values` has its outputs.
    bool is_held = false;
    std::vector<Tensor> values = {};
    int64_t runs = 0;
    const void* block = nullptr;
    uint64_t version = 0;  // For a variable, the version that the cached values were computed from.
    uint64_t last_walk = 0;
    /// The current read wants its outputs, so they are held until that ends even if not kept.
    bool is_fetched = false;
    int32_t reads_left = 0;  // While its cell is interpreted.
  };

  /// A part of the graph that is ready to run.
  struct Part {
    std::unique_ptr<Executable> executable = {};
    std::vector<Output> arguments = {};
    uint64_t last_walk = 0;
  };

  /// Inferred shapes and memory blocks, which only `fact` and `status` need. Made on demand.
  struct Inferred {
    std::vector<std::vector<Fact>> facts;
    std::map<const void*, int> block_numbers;
  };

  void cover_graph();
  void use(NodeId id);
  void catch_up();
  void analyze(Environment& environment);
  bool extend_analysis();
  NodeId assigned_node(Output target) const;
  void drop_values(NodeId id);
  void invalidate(std::vector<NodeId> nodes);

  std::vector<NodeId> walk(std::span<const Output> fetches);
  std::vector<NodeId> find_work(std::span<const Output> fetches, Environment& environment);
  Part make_part(std::span<const NodeId> work, std::span<const Output> fetches,
                 Environment& environment);
  Part& cached_part(NodeId cell, std::span<const NodeId> work, std::span<const Output> fetches,
                    Environment& environment);
  void drop_parts(NodeId cell);
  bool holds_result(NodeId id) const {
    return dependence_.roles[id].is_kept || states_[id].is_fetched;
  }
  void check_assigned(std::span<const NodeId> work) const;
  void note_computed(NodeId id);
  bool runs_by_cells(std::span<const NodeId> work, std::span<const Output> fetches) const;
  std::vector<Tensor> run_cells(std::vector<NodeId> work, std::span<const Output> fetches,
                                Environment& environment);
  void list_with_aliases(std::span<const NodeId> cell, std::vector<NodeId>& nodes);
  bool is_light(std::span<const NodeId> nodes);
  void interpret(std::span<const NodeId> nodes, const RunServices& services);
  std::vector<Tensor> run(const Part& part, std::span<const NodeId> work);
  const Tensor& held(Output output) const;

  const Inferred& inferred();
  std::vector<Fact> infer(NodeId id, const Inferred& known) const;
  const void* block_of(Output output) const;

  Session& session_;
  const Graph& graph_;
  const std::vector<Output> outputs_;
  std::vector<Wish> wishes_;
  std::vector<NodeState> states_;

  bool needs_analysis_ = true;
  std::vector<NodeId> new_roots_;  // Nodes that are read, and that the analysis has not met.
  Dependence dependence_;
  std::vector<std::shared_ptr<Variable>> variables_;  // One for each of `dependence_.variables`.

  BufferPool pool_;
  /// By their cell, which is `kNoNode` for one that spans cells, and then their nodes and fetches.
  std::map<std::vector<int32_t>, Part> parts_;
  size_t nodes_in_parts_ = 0;  // The total length of those keys.
  NodeInterpreter interpreter_;
  uint64_t walks_ = 0;
  std::vector<Placement> placements_;  // Of the last read.
  std::unique_ptr<Inferred> inferred_;
};

}  // namespace tenon::core
