// What the public handles hold, and the way between them and the core's objects.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "ops/emit/graph_builder.h"
#include "runtime/session.h"
#include "tenon/session.h"

namespace tenon {

class Model;
class ModelSpec;
struct SignatureValues;

namespace core {

struct LoadedModel;
struct ModelPart;
struct Signature;
class SignatureRunner;

/// What a public `Function` holds.
struct FunctionState {
  std::shared_ptr<const Function> function = {};
  /// The function itself and its callees.
  FunctionLibrary library = {};
  std::vector<Value> captures = {};
};

}  // namespace core

struct Session::Impl {
  Graph graph;
  std::shared_ptr<core::Session> session;
};

struct Handles {
  static Graph wrap(std::shared_ptr<core::Graph> graph) {
    graph->first_built = std::min(graph->first_built, graph->size());
    auto builder = std::make_shared<core::GraphBuilder>(std::move(graph));
    builder->is_traceable = true;
    return wrap(std::move(builder));
  }
  static Graph wrap(std::shared_ptr<core::GraphBuilder> builder) {
    return Graph(std::move(builder));
  }
  static Session wrap(Graph graph, std::shared_ptr<core::Session> session) {
    return Session(
        std::make_shared<Session::Impl>(Session::Impl{std::move(graph), std::move(session)}));
  }
  static Function wrap(core::FunctionState state);
  /// A function without captures, which takes what it calls from `callees`.
  static Function wrap(const std::shared_ptr<const core::Function>& function,
                       const core::FunctionLibrary& callees);
  static const core::FunctionState& unwrap(const Function& function);
  static Model wrap(core::LoadedModel model);
  static core::GraphBuilder& unwrap(const Graph& graph) { return *graph.builder_; }
  static core::Session& unwrap(const Session& session) { return *session.impl_->session; }
  static const core::LoadedModel& unwrap(const Model& model);
  /// An empty key is the default signature. Throws, with the choices, for an unknown one.
  static const core::SignatureRunner& runner(const Model& model, std::string_view key);
  static const core::ModelPart& unwrap(const ModelSpec& spec);
};

/// Throws if the name was made from a value that is not of `graph`.
void check_origin(const ValueName& name, const Graph& graph);
/// The names as text, after `check_origin`.
std::vector<std::string> names_in(const Graph& graph, const ValueNames& names);
/// The graph's nodes. Throws if it is an eager context, saying that `purpose` needs a graph.
const std::shared_ptr<core::Graph>& nodes_of(const Graph& graph, std::string_view purpose);

core::SessionConfig to_config(const SessionOptions& options);
/// Throws unless the values are the builder's, and the inputs are all that the outputs need.
core::Signature signature_of(const core::GraphBuilder& builder, const SignatureValues& values);

}  // namespace tenon
