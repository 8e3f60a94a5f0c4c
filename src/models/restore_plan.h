// What a graph's restore op would do, read from the graph. Variables are then filled one by one,
// so that one which the checkpoint lacks does not hold up the rest, and errors can name it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace tenon::core {

/// A tensor in a checkpoint, or a slice of one in the notation of the checkpoint ops.
struct StoredTensor {
  std::string key;
  std::string slice = {};
};

/// A variable, and where its value is stored.
struct Binding {
  NodeId variable = kNoNode;
  StoredTensor source = {};
  /// Whether the value must have the shape that the variable declares.
  bool has_fixed_shape = true;
  /// Whether one of the plan's steps assigns it.
  bool is_left_to_step = false;
};

struct RestorePlan {
  std::vector<Binding> bindings = {};
  /// Nodes that do more than assign a stored tensor, such as filling a table, and so must be run.
  std::vector<NodeId> steps = {};
  /// Whether the restore op calls a function, as in TensorFlow 2.
  bool is_function = false;

  bool empty() const { return bindings.empty() && steps.empty(); }
};

/// Empty if the graph has no node of that name.
RestorePlan plan_restore(const Graph& graph, std::string_view restore_op);

/// Every assignment of a stored tensor in the graph, whichever saver it belongs to.
std::vector<Binding> find_bindings(const Graph& graph);

/// A mutable table, and where its keys and values are stored.
struct TableBinding {
  NodeId table;
  StoredTensor keys;
  StoredTensor values;
};

/// The tables that the plan's steps fill.
std::vector<TableBinding> find_table_bindings(const Graph& graph, const RestorePlan& plan);

/// What `output` holds, if it comes from a checkpoint op with constant names.
std::optional<StoredTensor> stored_tensor(const Graph& graph, Output output);

bool is_assignment(const Node& node);

/// tf.saved_model.save writes each Keras 3 variable as two: signatures read the first, while the
/// restore function fills a twin that is initialised from it. This makes each pair one variable.
void join_twin_variables(Graph& graph, const RestorePlan& plan);

}  // namespace tenon::core
