// What the public handles hold, and the way between them and the core's objects.
#pragma once

#include <memory>
#include <utility>

#include "runtime/session.h"
#include "tenon/session.h"

namespace tenon {

struct Graph::Impl {
  std::shared_ptr<const core::Graph> graph;
};

struct Session::Impl {
  Graph graph;
  std::shared_ptr<core::Session> session;
};

struct Handles {
  static Graph wrap(std::shared_ptr<const core::Graph> graph) {
    return Graph(std::make_shared<Graph::Impl>(Graph::Impl{std::move(graph)}));
  }
  static Session wrap(Graph graph, std::shared_ptr<core::Session> session) {
    return Session(
        std::make_shared<Session::Impl>(Session::Impl{std::move(graph), std::move(session)}));
  }
  static const std::shared_ptr<const core::Graph>& unwrap(const Graph& graph) {
    return graph.impl_->graph;
  }
};

core::SessionConfig to_config(const SessionOptions& options);

}  // namespace tenon
