// What TF_Graph, TF_Operation and TF_Function hold.
#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "graph/graph.h"
#include "ops/builders/graph_builder.h"

struct TF_Graph;

/// A node of a graph. Its address is good for as long as the graph lives.
struct TF_Operation {
  /// One of a node's inputs.
  struct Reader {
    TF_Operation* operation;
    int input;
  };

  TF_Graph* graph;
  tenon::core::NodeId id;
  /// Its name, op and device never change, so they can be read without a lock.
  const tenon::core::Node* node;
  /// Who reads each output, and who waits for the node: see `TF_Graph::index_consumers`.
  std::vector<std::vector<Reader>> readers = {};
  std::vector<TF_Operation*> waiters = {};
};

/// Any thread may inspect it, run it or add to it, under one of the three locks. The client owns it
/// until TF_DeleteGraph, and a session keeps it alive with `shared_from_this`.
struct TF_Graph : std::enable_shared_from_this<TF_Graph> {
  using RunLock = std::shared_lock<std::shared_mutex>;
  using InspectLock = std::unique_lock<std::mutex>;

  /// Waits for the runs under way. At its end, the nodes that were added get their operations.
  class EditLock {
   public:
    explicit EditLock(TF_Graph& graph)
        : graph_(graph), turn_(graph.turnstile_), runs_(graph.runs_), inspection_(graph.inspect()) {}
    ~EditLock() { graph_.add_operations(); }
    EditLock(const EditLock&) = delete;
    EditLock& operator=(const EditLock&) = delete;

   private:
    TF_Graph& graph_;
    std::lock_guard<std::mutex> turn_;
    std::lock_guard<std::shared_mutex> runs_;
    InspectLock inspection_;
  };

  /// For a session's run, which reads `nodes()` alone. Many may be held at once.
  RunLock lock_for_run() {
    const std::lock_guard turn(turnstile_);
    return RunLock(runs_);
  }
  /// For everything else that adds no node. It does not wait for runs.
  InspectLock inspect() { return InspectLock(inspection_); }

  tenon::core::Graph& nodes() const { return builder->graph(); }
  /// What a `core::Session` is made from. It sees the nodes that are added later.
  const std::shared_ptr<tenon::core::Graph>& shared_nodes() const {
    return builder->shared_graph();
  }
  TF_Operation* operation(tenon::core::NodeId id) { return &operations_[id]; }

  /// Becomes a cover for a loaded model's graph, taking its own lock. Throws unless it is empty.
  void adopt(std::shared_ptr<tenon::core::Graph> loaded);
  /// Brings the operations' `readers` and `waiters` up to date.
  void index_consumers();

  std::shared_ptr<tenon::core::GraphBuilder> builder;
  std::shared_ptr<TF_Graph> client_reference;

 private:
  void add_operations();

  std::deque<TF_Operation> operations_;
  tenon::core::NodeId indexed_ = 0;
  std::mutex turnstile_;  // Keeps a stream of runs from starving an edit.
  std::shared_mutex runs_;
  std::mutex inspection_;
};

struct TF_Function {
  std::shared_ptr<const tenon::core::Function> function;
};
