// What depends on what, and so which values an incremental evaluator keeps.
#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// What an evaluator's user has asked for a node.
struct Wish {
  /// It is read, so it and its ancestors are used.
  bool is_read = false;
  bool is_kept = false;
  bool is_frozen = false;
  /// It is an input, and was assigned.
  bool is_given = false;

  /// Whether nothing above the node matters to it.
  bool is_cut_off() const { return is_frozen || is_given; }
};

struct Role {
  bool is_used = false;
  /// It only names a constant, a variable or a table. Each plan has a copy of its own, and so can
  /// fold and pack it as a weight.
  bool is_alias = false;
  /// It is frozen, or depends on nothing that can change.
  bool is_constant = false;
  /// It lies in a branch or a loop, where a tensor may be dead or have many values.
  bool is_guarded = false;
  bool is_kept = false;
  int32_t output_count = 0;
  /// Set in a region: nodes that can only run together, such as those of a loop or those that share
  /// a TensorArray. It leads through all of them in a ring.
  NodeId next_in_region = kNoNode;
  /// Once for each edge. A node that is cut off reads nothing.
  std::vector<NodeId> readers = {};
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
};

/// `wishes` has one for each node of the graph.
Dependence find_dependence(const Graph& graph, std::span<const Wish> wishes);

/// As far as that can be told.
int32_t count_outputs(const Node& node, const FunctionLibrary& library);

}  // namespace tenon::core
