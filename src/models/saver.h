// A session's state as a checkpoint, and the nodes with which TensorFlow saves and restores it.
#pragma once

#include <string>
#include <vector>

#include "codecs/checkpoint_v2.h"
#include "models/restore_plan.h"
#include "protos/meta_graph_writer.h"
#include "runtime/session.h"

namespace tenon::core {

/// The variables and the mutable tables of a graph, as a session has them at one moment.
class SavedState {
 public:
  /// `session` may be null, or that of another graph with the same variables. Variables that
  /// `init_ops` assign and no saver restores, such as the paths of assets, are no part of it.
  SavedState(const Graph& graph, Session* session, std::span<const std::string> init_ops);

  bool has_variables() const { return !variables_.empty(); }
  bool has_tables() const { return !tables_.empty(); }
  bool has_values() const;

  /// Each under the key that a saver of the graph has for it, or else under its name. `others` are
  /// added where their keys are free.
  std::vector<SavedTensor> tensors(std::span<const SavedTensor> others) const;

  /// Whether `saver` is whole, and restores just the variables that have values, from a V2
  /// checkpoint of `tensors`.
  bool is_served_by(const Graph& graph, const Saver& saver) const;

  /// Adds a saver of the variables that have values, or of all of them.
  Saver add_saver(Graph& graph, bool takes_all) const;
  /// Those variables that something assigns. Adds the nodes that their descriptions need.
  std::vector<VariableDef> describe_variables(Graph& graph) const;

 private:
  struct Entry {
    NodeId node;
    StoredTensor place;
    Tensor value;
    /// Whether other nodes name the same variable.
    bool has_aliases = false;
  };
  struct Table {
    NodeId node;
    SavedTensor keys;
    SavedTensor values;
  };

  void add_tables(const Graph& graph, Session& session, std::span<const TableBinding> bindings);

  std::vector<Entry> variables_;
  std::vector<Table> tables_;
  /// Whether a table has entries though the model's own saver does not restore it.
  bool has_unbound_entries_ = false;
};

/// Writes the session's state to the disk.
void save_session(Session& session, const std::string& prefix);

/// Restores the variables, mutable tables and seeded random ops from the checkpoint that `path`
/// names on the disk. Nothing changes if that fails.
void restore_session(Session& session, const std::string& path);

}  // namespace tenon::core
