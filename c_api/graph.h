// What TF_Graph, TF_Operation and TF_Function hold.
#pragma once

#include <deque>
#include <forward_list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <string>
#include <utility>
#include <vector>

#include "c_api/boundary.h"
#include "c_api/known_shapes.h"
#include "graph/graph.h"
#include "ops/emit/graph_builder.h"

/// A node of a graph. Its address is good for as long as the graph lives.
struct TF_Operation {
  /// Numbered as in TensorFlow, where a reference has a dtype of its own. Null if not known.
  using DTypes = std::optional<std::vector<int>>;

  const DTypes& input_dtypes() { return resolve_dtypes(), input_dtypes_; }
  const DTypes& output_dtypes() { return resolve_dtypes(), output_dtypes_; }
  /// The text lasts as long as the graph, also once a gradient has made a call another op.
  const char* op_type();

  TF_Operation(TF_Graph& owner, tenon::core::NodeId node_id);

  TF_Graph* const graph;
  const tenon::core::NodeId id;
  /// Its name and device never change, so they can be read without a lock.
  const tenon::core::Node* const node;
  /// Who reads each output, and who waits for the node: see `TF_Graph::index_consumers`.
  std::map<int, std::vector<TF_Input>> readers;
  std::vector<TF_Operation*> waiters;

 private:
  void resolve_dtypes();

  tenon::core::Attrs resolved_attrs_;  // The dtypes are good while the node still has these.
  DTypes input_dtypes_;
  DTypes output_dtypes_;
  std::forward_list<std::string> op_types_;  // The newest is first.
};

/// Any thread may inspect it, run it or add to it, under one of the three locks. The client owns it
/// until TF_DeleteGraph, and a session keeps it alive with `shared_from_this`.
struct TF_Graph : std::enable_shared_from_this<TF_Graph> {
  using RunLock = std::shared_lock<std::shared_mutex>;
  using InspectLock = std::unique_lock<std::mutex>;
  struct EditLock {
    InspectLock turn;
    std::unique_lock<std::shared_mutex> runs;
    InspectLock inspection;
  };

  /// Where the condition of an unfinished loop belongs.
  struct Loop {
    std::shared_ptr<TF_Graph> parent;
    std::vector<tenon::core::Output> first_values;
    /// The three arrays of its TF_WhileParams, one after another.
    std::vector<TF_Output> arrays;
  };

  TF_Graph();

  /// For a session's run, which reads `nodes()` alone. Many may be held at once.
  RunLock lock_for_run() {
    const std::lock_guard turn(turnstile_);
    return RunLock(runs_);
  }
  /// For all else that leaves `nodes()` as it is. It does not wait for runs.
  InspectLock inspect() { return InspectLock(inspection_); }
  /// Waits for the runs under way.
  EditLock edit() { return {InspectLock(turnstile_), std::unique_lock(runs_), inspect()}; }

  tenon::core::Graph& nodes() const { return builder->graph(); }
  /// What a `core::Session` is made from. It sees the nodes that are added later.
  const std::shared_ptr<tenon::core::Graph>& shared_nodes() const {
    return builder->shared_graph();
  }
  /// Becomes a cover for a loaded model's graph, taking its own lock. Throws unless it is empty.
  void adopt(std::shared_ptr<tenon::core::Graph> loaded);

  // The rest need `inspect` or `edit`.

  TF_Operation* operation(tenon::core::NodeId id);
  TF_Output output(tenon::core::Output output) { return {operation(output.node), output.index}; }
  /// These throw unless the caller's argument is a part of this graph.
  tenon::core::NodeId locate(const TF_Operation* operation) const;
  tenon::core::Output locate(TF_Output output);
  std::vector<tenon::core::Output> locate(const TF_Output* outputs, int count);
  /// Brings the operations' `readers` and `waiters` up to date.
  void index_consumers();
  /// For when nodes that were there have gained inputs.
  void forget_consumers();
  /// A GraphDef in which, as in TensorFlow's, the nodes state their default attributes.
  std::string encode() const;

  std::shared_ptr<tenon::core::GraphBuilder> builder;
  tenon::c_api::ShapeRefiner refiner;
  std::shared_ptr<TF_Graph> client_reference;
  /// The HandleData that the client gave, by node and index.
  std::map<std::pair<tenon::core::NodeId, int>, std::string> handle_data;
  /// By the name of an unknown op, the functions that use it: it may yet come as a function.
  std::multimap<std::string, std::string> early_callers;
  Loop loop;

 private:
  std::deque<TF_Operation> operations_;
  tenon::core::NodeId indexed_ = 0;
  std::mutex turnstile_;  // Keeps a stream of runs from starving an edit.
  std::shared_mutex runs_;
  std::mutex inspection_;
};

struct TF_Function {
  /// Always one that was decoded, so it can be encoded without its callees.
  std::shared_ptr<const tenon::core::Function> function;
};

namespace tenon::c_api {

/// TensorFlow numbers a reference's dtype this far above that of its value.
inline constexpr int kReferenceOffset = 100;

/// The node with its default attributes stated.
core::Node with_defaults(core::Node node);

core::AttrValue parse_attr_value(const void* proto, size_t length);

}  // namespace tenon::c_api
