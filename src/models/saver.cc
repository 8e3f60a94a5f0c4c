#include "models/saver.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/disk.h"
#include "graph/node_sets.h"
#include "models/checkpoint_path.h"
#include "models/random_state.h"
#include "models/restore.h"
#include "models/source_metadata.h"
#include "models/staged_write.h"
#include "ops/registry.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"

namespace tenon::core {
namespace {

using Strings = std::vector<std::string>;

/// A session that borrows its graph.
Session scratch_session(const Graph& graph) {
  return {std::shared_ptr<const Graph>(std::shared_ptr<void>(), &graph), {.threads = 1}};
}

/// Built variables get their first values at a session's next run.
void settle(Session& session) {
  if (!session.graph().initializers.empty()) session.run({});
}

Tensor value_of(const std::string& key, Session* session) {
  if (session == nullptr) return {};
  const auto variable = std::static_pointer_cast<Variable>(session->resources().find(key));
  return variable && variable->is_initialized() ? variable->snapshot() : Tensor();
}

/// The keys of the variables that running `targets` assigns.
std::set<std::string> assigned_by(const Graph& graph, std::span<const std::string> targets) {
  std::vector<NodeId> roots;
  for (const std::string& name : targets) roots.push_back(node_of(graph, name));
  const std::vector<bool> runs = ancestors(graph, std::move(roots));
  std::set<std::string> keys;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!runs[id] || !is_assignment(graph[id])) continue;
    const Node& target = graph[graph[id].inputs[0].node];
    if (is_variable(target)) keys.insert(variable_key(target));
  }
  return keys;
}

/// Adds nodes whose names start with a prefix that the graph has not used.
class Scope {
 public:
  Scope(Graph& graph, const std::string& name) : graph_(graph), prefix_(name + "/") {
    const auto is_inside = [&](const Node& node) { return node.name.starts_with(prefix_); };
    for (int number = 1; std::ranges::any_of(graph, is_inside); ++number) {
      prefix_ = fmt::format("{}_{}/", name, number);
    }
  }

  Output add(std::string_view op, std::vector<Output> inputs, Attrs attrs,
             std::vector<NodeId> controls = {}) {
    Node node = make_node(op, std::move(inputs), std::move(attrs));
    const int count = counts_[node.op]++;
    node.name = count == 0 ? prefix_ + node.op : fmt::format("{}{}_{}", prefix_, op, count);
    node.controls = std::move(controls);
    return {graph_.add(std::move(node))};
  }

  Output text(Tensor value) {
    return add("Const", {}, {{"dtype", DType::kString}, {"value", std::move(value)}});
  }

  /// The tensor that the variable holds.
  Output read(NodeId variable) {
    const DType dtype = graph_[variable].attr<DType>("dtype");
    if (is_resource(variable)) return add("ReadVariableOp", {{variable}}, {{"dtype", dtype}});
    return add("Identity", {{variable}}, {{"T", dtype}});
  }

  NodeId assign(NodeId variable, Output value, bool keeps_shape) {
    const DType dtype = graph_[variable].attr<DType>("dtype");
    const std::vector<Output> inputs{{variable}, value};
    if (is_resource(variable)) return add("AssignVariableOp", inputs, {{"dtype", dtype}}).node;
    return add("Assign", inputs, {{"T", dtype}, {"validate_shape", keeps_shape}}).node;
  }

  bool is_resource(NodeId variable) const { return graph_[variable].op == "VarHandleOp"; }

 private:
  Graph& graph_;
  std::string prefix_;
  std::map<std::string, int> counts_;
};

Attrs table_types(const Node& table, const char* keys, const char* values) {
  return {{keys, table.attr<DType>("key_dtype")}, {values, table.attr<DType>("value_dtype")}};
}

/// The keys and the values that a table of the session's graph holds.
std::vector<Tensor> export_table(Session& session, const Node& table) {
  Graph graph;
  Scope scope(graph, "table");
  const Output handle = scope.add("Placeholder", {}, {{"dtype", DType::kResource}});
  const NodeId both =
      scope.add("LookupTableExportV2", {handle}, table_types(table, "Tkeys", "Tvalues")).node;
  const Feed feed{graph[handle.node].name, session.run({.fetches = {&table.name, 1}}).front()};
  const Strings fetches{graph.name_of({both, 0}), graph.name_of({both, 1})};
  return scratch_session(graph).run({.feeds = {&feed, 1}, .fetches = fetches});
}

/// Replaces all that a table of the session's graph holds.
void import_table(Session& session, const Node& table, std::span<const Tensor> keys_and_values) {
  Graph graph;
  Scope scope(graph, "table");
  std::vector<Output> inputs;
  std::vector<Feed> feeds;
  for (const Tensor& tensor : {session.run({.fetches = {&table.name, 1}}).front(),
                               keys_and_values[0], keys_and_values[1]}) {
    inputs.push_back(scope.add("Placeholder", {}, {{"dtype", tensor.dtype()}}));
    feeds.push_back({graph[inputs.back().node].name, tensor});
  }
  const NodeId step =
      scope.add("LookupTableImportV2", inputs, table_types(table, "Tin", "Tout")).node;
  scratch_session(graph).run({.feeds = feeds, .targets = {&graph[step].name, 1}});
}

/// `bindings`, and one for each other mutable table of the graph, under the keys that TensorFlow 1
/// would give it.
std::vector<TableBinding> with_other_tables(const Graph& graph,
                                            std::vector<TableBinding> bindings) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const bool is_table = node.def != nullptr && !node.fault && node.op.starts_with("Mutable") &&
                          node.op.ends_with("V2");
    if (!is_table || std::ranges::count(bindings, id, &TableBinding::table) > 0) continue;
    bindings.push_back({id, {node.name + "-keys"}, {node.name + "-values"}});
  }
  return bindings;
}

/// Fills those of the mutable tables that the checkpoint has. If one fails, all are put back.
void restore_tables(Session& session, std::span<const TableBinding> bindings,
                    const Checkpoint& checkpoint) {
  std::vector<std::pair<const Node*, std::vector<Tensor>>> replaced;
  try {
    for (const TableBinding& binding : bindings) {
      if (!checkpoint.entries().contains(binding.keys.key)) continue;
      const Node& table = session.graph()[binding.table];
      const std::array stored{checkpoint.read(binding.keys.key),
                              checkpoint.read(binding.values.key)};
      replaced.emplace_back(&table, export_table(session, table));
      import_table(session, table, stored);
    }
  } catch (const std::exception&) {
    for (const auto& [table, held] : replaced) import_table(session, *table, held);
    throw;
  }
}

}  // namespace

SavedState::SavedState(const Graph& graph, Session* session,
                       std::span<const std::string> init_ops) {
  std::map<std::string, StoredTensor> places;  // By the variable's key.
  std::set<std::pair<std::string, std::string>> taken;
  const auto add_places = [&](const Graph& owner, const std::vector<Binding>& bindings) {
    for (const Binding& binding : bindings) {
      const std::string key = variable_key(owner[binding.variable]);
      const StoredTensor& place = binding.source;
      if (!places.contains(key) && taken.emplace(place.key, place.slice).second)
        places[key] = place;
    }
  };
  if (session != nullptr) {
    settle(*session);
    const StoredPlaces original = stored_places(*session);
    add_places(session->graph(), original.variables);
    add_tables(graph, *session, original.tables);
    const size_t bound = tables_.size();
    const std::vector<TableBinding> all = with_other_tables(session->graph(), original.tables);
    add_tables(graph, *session, std::span(all).subspan(original.tables.size()));
    has_unbound_entries_ =
        std::ranges::any_of(std::span(tables_).subspan(bound),
                            [](const Table& table) { return table.keys.tensor.size() > 0; });
  }
  add_places(graph, find_bindings(graph));

  const std::set<std::string> set_up = assigned_by(graph, init_ops);
  std::map<std::string, size_t> positions;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (!is_variable(graph[id])) continue;
    const std::string key = variable_key(graph[id]);
    if (set_up.contains(key) && !places.contains(key)) continue;
    const auto [position, is_new] = positions.emplace(key, variables_.size());
    if (is_new) {
      const StoredTensor& place = places.emplace(key, StoredTensor{graph[id].name}).first->second;
      variables_.push_back({id, place, value_of(key, session)});
    } else {
      variables_[position->second].has_aliases = true;
    }
  }
}

void SavedState::add_tables(const Graph& graph, Session& session,
                            std::span<const TableBinding> bindings) {
  for (const TableBinding& binding : bindings) {
    const Node& table = session.graph()[binding.table];
    const NodeId node = graph.find(table.name);
    if (node == kNoNode) continue;
    const std::vector<Tensor> held = export_table(session, table);
    tables_.push_back({node, {binding.keys.key, held[0]}, {binding.values.key, held[1]}});
  }
}

bool SavedState::has_values() const {
  return std::ranges::any_of(variables_, &Tensor::is_valid, &Entry::value) ||
         std::ranges::any_of(tables_,
                             [](const Table& table) { return table.keys.tensor.size() > 0; });
}

std::vector<SavedTensor> SavedState::tensors(std::span<const SavedTensor> others) const {
  std::vector<SavedTensor> tensors;
  for (const Entry& variable : variables_) {
    if (!variable.value.is_valid()) continue;
    tensors.push_back({variable.place.key, variable.value});
    if (!variable.place.slice.empty()) tensors.back().part = parse_slice_spec(variable.place.slice);
  }
  for (const Table& table : tables_) tensors.insert(tensors.end(), {table.keys, table.values});
  std::set<std::string> keys;
  for (const SavedTensor& saved : tensors) keys.insert(saved.name);
  for (const SavedTensor& other : others) {
    if (!keys.contains(other.name)) tensors.push_back(other);
  }
  return tensors;
}

bool SavedState::is_served_by(const Graph& graph, const Saver& saver) const {
  if (has_unbound_entries_) return false;
  for (const std::string& name : {saver.filename_tensor, saver.save_tensor, saver.restore_op}) {
    if (node_of(graph, name) == kNoNode) return false;
  }
  const auto reads_v1 = [](const Node& node) {
    return node.op == "Restore" || node.op == "RestoreSlice";
  };
  if (std::ranges::any_of(graph, reads_v1)) return false;

  using Places = std::set<std::array<std::string, 3>>;
  const auto add = [&](Places& places, NodeId variable, const StoredTensor& place) {
    places.insert({variable_key(graph[variable]), place.key, place.slice});
  };
  Places restored;
  for (const Binding& binding : plan_restore(graph, saver.restore_op).bindings) {
    add(restored, binding.variable, binding.source);
  }
  Places saved;
  for (const Entry& variable : variables_) {
    if (variable.value.is_valid()) add(saved, variable.node, variable.place);
  }
  return saved == restored;
}

Saver SavedState::add_saver(Graph& graph, bool takes_all) const {
  Scope scope(graph, "save");
  const Output filename =
      scope.add("PlaceholderWithDefault", {scope.text(Tensor::scalar(std::string("model")))},
                {{"dtype", DType::kString}, {"shape", Shape::scalar()}});

  std::vector<const Entry*> variables;
  for (const Entry& variable : variables_) {
    if (takes_all || variable.value.is_valid()) variables.push_back(&variable);
  }
  Strings keys;
  Strings slices;
  std::vector<DType> dtypes;
  std::vector<Output> tensors;
  const auto add = [&](const StoredTensor& place, DType dtype, Output tensor) {
    keys.push_back(place.key);
    slices.push_back(place.slice);
    dtypes.push_back(dtype);
    tensors.push_back(tensor);
  };
  for (const Entry* variable : variables) {
    add(variable->place, graph[variable->node].attr<DType>("dtype"), scope.read(variable->node));
  }
  for (const auto& [node, table_keys, table_values] : tables_) {
    const NodeId both =
        scope.add("LookupTableExportV2", {{node}}, table_types(graph[node], "Tkeys", "Tvalues"))
            .node;
    add({table_keys.name}, table_keys.tensor.dtype(), {both, 0});
    add({table_values.name}, table_values.tensor.dtype(), {both, 1});
  }

  std::vector<NodeId> saves;
  std::vector<NodeId> restores;
  if (!keys.empty()) {
    const std::vector<Output> where{filename, scope.text(Tensor::of({std::ssize(keys)}, keys)),
                                    scope.text(Tensor::of({std::ssize(slices)}, slices))};
    tensors.insert(tensors.begin(), where.begin(), where.end());
    saves.push_back(scope.add("SaveV2", tensors, {{"dtypes", dtypes}}).node);
    const NodeId stored = scope.add("RestoreV2", where, {{"dtypes", dtypes}}).node;
    int32_t next = 0;
    for (const Entry* variable : variables) {
      const bool keeps_shape =
          !variable->value.is_valid() ||
          graph[variable->node].attr<Shape>("shape") == variable->value.shape();
      restores.push_back(scope.assign(variable->node, {stored, next++}, keeps_shape));
    }
    for (const Table& table : tables_) {
      restores.push_back(scope
                             .add("LookupTableImportV2",
                                  {{table.node}, {stored, next}, {stored, next + 1}},
                                  table_types(graph[table.node], "Tin", "Tout"))
                             .node);
      next += 2;
    }
  }
  const Output saved = scope.add("Identity", {filename}, {{"T", DType::kString}}, saves);
  return {.filename_tensor = graph.name_of(filename),
          .restore_op = graph[scope.add("NoOp", {}, {}, restores).node].name,
          .save_tensor = graph.name_of(saved)};
}

std::vector<VariableDef> SavedState::describe_variables(Graph& graph) const {
  // A variable's initializer is made with it, so is its first assignment. If that was left out, the
  // saver's stands in, since loaders insist on one.
  std::map<NodeId, NodeId> initializers;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_assignment(graph[id])) initializers.emplace(graph[id].inputs[0].node, id);
  }
  Scope scope(graph, "snapshot");
  std::vector<VariableDef> defs;
  for (const Entry& variable : variables_) {
    const auto found = initializers.find(variable.node);
    // TensorFlow 2 moves a described variable out of the graph, and would leave its aliases behind.
    if (found == initializers.end() || variable.has_aliases) continue;
    const Node& node = graph[variable.node];
    const Node& initializer = graph[found->second];
    const Output first = initializer.inputs[1];
    defs.push_back({
        .variable = graph.name_of({variable.node}),
        .initializer = initializer.name,
        .snapshot = graph.name_of(scope.read(variable.node)),
        .initial_value = stored_tensor(graph, first) ? "" : graph.name_of(first),
        .is_resource = scope.is_resource(variable.node),
        .is_trainable = is_trainable(node) && kInexact.contains(node.attr<DType>("dtype")),
    });
  }
  return defs;
}

void save_session(Session& session, const std::string& prefix) {
  const SourceMetadata* source = source_metadata_of(&session);
  const SavedState state(session.graph(), &session,
                         source != nullptr ? source->contents.init_ops : Strings());
  const bool has_others = source != nullptr && source->other_state;
  std::vector<SavedTensor> tensors =
      state.tensors(has_others ? *source->other_state : std::vector<SavedTensor>());
  append_random_state(RandomStreams::of(session.resources()).positions(session.graph()), tensors);
  write_checkpoint(prefix, tensors);
}

void restore_session(Session& session, const std::string& path) {
  const Graph& graph = session.graph();
  const std::shared_ptr<FileSystem> files = disk();
  const std::string prefix = find_checkpoint(*files, path);
  const StoredPlaces places = stored_places(session);
  RestorePlan plan{.bindings = places.variables};
  for (Binding& binding : plan.bindings) binding.is_left_to_step = false;
  Session restored = scratch_session(graph);
  restore_variables(
      restored,
      {.files = *files, .prefix = prefix, .plan = plan, .feeds = {}, .threads = Threads()});
  const Checkpoint checkpoint(*files, prefix);
  const RandomStreams::Positions positions = read_random_state(checkpoint);
  settle(session);
  restore_tables(session, with_other_tables(graph, places.tables), checkpoint);
  RandomStreams::of(session.resources()).seek(positions);
  for (const Node& node : graph) {
    if (!is_variable(node)) continue;
    Tensor value = value_of(variable_key(node), &restored);
    if (value.is_valid()) variable_for(node, session.resources())->assign(std::move(value));
  }
}

}  // namespace tenon::core
