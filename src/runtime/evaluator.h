// Incremental evaluation. A read walks back from what is asked for to the values that are held, and
// runs what it passed as one executable, whose results are the values to keep. So nothing is fused
// across a kept value, and all else is fused and recycled as in a session.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "graph/op_context.h"
#include "runtime/dependence.h"
#include "runtime/executable.h"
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
  /// Makes all of them or none.
  void assign(std::span<const Assignment> assignments);

  std::vector<Tensor> read(std::span<const Output> fetches);
  /// Reads the outputs, followed by `more`, after a new draw.
  std::vector<Tensor> evaluate(std::span<const Output> more = {});

  void freeze(NodeId id);
  void unfreeze(NodeId id);
  void keep(NodeId id);

  /// The nodes that the outputs, and all else that was read, depend on.
  const std::vector<NodeId>& used_nodes();
  /// As much as is known, with the value if that is at hand or cheap to work out.
  const Fact& fact(Output output);
  ValueStatus status(Output output);
  size_t activation_bytes();

 private:
  struct NodeState {
    /// It was not computed since something above it changed. Then its readers were not either.
    bool is_stale = true;
    /// Whether `values` has its outputs.
    bool is_held = false;
    std::vector<Tensor> values = {};
    int64_t runs = 0;
    const void* block = nullptr;
    uint64_t version = 0;  // A variable's, when last looked at.
    uint64_t last_walk = 0;
  };

  /// A part of the graph that is ready to run.
  struct Part {
    std::unique_ptr<Executable> executable = {};
    std::vector<Output> arguments = {};
    uint64_t last_walk = 0;
  };

  /// What is only worked out for those who ask.
  struct Inferred {
    std::vector<std::vector<Fact>> facts;
    std::map<const void*, int> block_numbers;
  };

  void cover_graph();
  void use(NodeId id);
  void catch_up();
  void analyze(Environment& environment);
  NodeId assigned_node(Output target) const;
  void drop_values(NodeId id);
  void invalidate(std::vector<NodeId> nodes);

  std::vector<NodeId> walk(std::span<const Output> fetches);
  std::vector<NodeId> find_work(std::span<const Output> fetches, Environment& environment);
  Part make_part(std::span<const NodeId> work, std::span<const Output> fetches,
                 Environment& environment);
  Part& cached_part(std::span<const NodeId> work, std::span<const Output> fetches,
                    Environment& environment);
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
  Dependence dependence_;
  std::vector<std::shared_ptr<Variable>> variables_;  // Beside those of `dependence_`.

  BufferPool pool_;
  std::map<std::vector<int32_t>, Part> parts_;  // By their nodes and fetches.
  uint64_t walks_ = 0;
  std::vector<Placement> placements_;  // Of the last run.
  std::unique_ptr<Inferred> inferred_;
};

}  // namespace tenon::core
