// What depends on what, and so which values an incremental evaluator keeps.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// What the user of an evaluator has asked it to do with a node.
struct Wish {
  /// The user reads it, so the evaluator has to analyse it and its ancestors.
  bool is_read = false;
  bool is_kept = false;
  bool is_frozen = false;
  /// It is an input that has been assigned a tensor.
  bool is_given = false;

  /// Whether the node's value is fixed by the user, so that changes to its ancestors do not reach
  /// it.
  bool is_cut_off() const { return is_frozen || is_given; }
};

/// What the analysis has found out about a node.
struct Role {
  /// It is read, or is an ancestor of a node that is.
  bool is_used = false;
  /// It only names a constant, a variable or a table. Its value is never kept: the node is copied
  /// into each plan that needs it, so that the plan can fold and pack it as a weight.
  bool is_alias = false;
  /// It is frozen, or depends on nothing that can change.
  bool is_constant = false;
  /// It lies in a branch or a loop, where a tensor may be dead or have many values.
  bool is_guarded = false;
  bool is_kept = false;
  /// It must run in one plan with all else that a read computes, since it is part of a region or
  /// may change a resource.
  bool is_entangled = false;
  int32_t output_count = 0;
  /// A *cell* is a connected set of nodes that depend on the same inputs and variables, and so
  /// become stale together. This numbers the cell after one of them.
  NodeId cell = kNoNode;
  /// Its place in an order in which each cell's nodes are together, after the cells that they read.
  int32_t position = 0;
  /// A region is a set of nodes that can only run together, such as those of a loop or those that
  /// share a TensorArray. This links them in a circular list, and is `kNoNode` outside any region.
  NodeId next_in_region = kNoNode;
  /// The nodes that consume it, once for each edge. Those that are cut off are not listed.
  std::vector<NodeId> readers = {};

  // Only the analysis itself needs these.

  /// How many branches and loops its outputs lie in.
  int depth = 0;
  /// Its value can change by itself: it is an input, a variable or a volatile op.
  bool is_source = false;
  bool gives_ref = false;
  /// It gives a handle to a resource that lasts for one run.
  bool gives_scratch = false;
};

struct Dependence {
  /// The used nodes, each after its inputs, back edges apart.
  std::vector<NodeId> order;
  /// For each node of the graph.
  std::vector<Role> roles;
  std::vector<NodeId> variables;
  /// The nodes that may give something else at each evaluation: those that are random, that change
  /// a resource, or that name a table.
  std::vector<NodeId> volatiles;
  /// The calls, conditionals and loops.
  std::vector<NodeId> functionals;
};

/// `wishes` has one for each node of the graph.
Dependence find_dependence(const Graph& graph, std::span<const Wish> wishes);

/// Adds to `found` the unused nodes that `roots` need, at a cost in step with their number. Each is
/// kept, in a cell of its own, and so are their inputs: those that were not yet go into `now_kept`.
/// Returns false, and leaves `found` unfit for use, if the nodes are too many for that or form a
/// region.
bool extend_dependence(Dependence& found, const Graph& graph, std::span<const Wish> wishes,
                       std::vector<NodeId> roots, std::vector<NodeId>& now_kept);

/// The number of the node's outputs. Zero for an unknown op.
int32_t count_outputs(const Node& node, const FunctionLibrary& library);

}  // namespace tenon::core
