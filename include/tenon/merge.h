// Making one graph or model of several. Each keeps its meaning and its own state: the nodes of
// graph `k` are named under "graph_k/", and whatever else could collide is renamed. No argument is
// changed, and a result can be merged again. Every failure is an `Error`.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tenon/graph.h"
#include "tenon/model.h"
#include "tenon/save.h"

namespace tenon {

namespace core {
struct ModelPart;
}

/// A graph, and the names by which it is used.
struct GraphSpec {
  Graph graph;
  /// A node to run before any other. If empty, what gives built variables their first values.
  ValueName init_op = {};
  /// Tensors' names, with or without ":0", or values of `graph`.
  ValueNames inputs = {};
  ValueNames outputs = {};
};

/// Its `init_op` runs those of all the graphs, and exists even if they have none.
struct MergedGraph : GraphSpec {
  /// For each graph, from the names in its spec to those in the merged graph.
  std::vector<std::map<std::string, std::string>> input_names = {};
  std::vector<std::map<std::string, std::string>> output_names = {};
};

/// The graphs side by side, with all their inputs and outputs in order.
MergedGraph concatenate_graphs(const std::vector<GraphSpec>& graphs);

/// The graphs composed, in the order that data flows: the outputs of each feed the inputs of the
/// next, by position. Their numbers, dtypes and shapes must agree.
MergedGraph chain_graphs(const std::vector<GraphSpec>& graphs);

/// A model to merge, and the way to call it.
class ModelSpec {
 public:
  /// By the signature with this key, or else by the only one or "serving_default".
  ModelSpec(const Model& model, std::string_view signature = {});
  /// A built graph, or any stretch of a loaded one, such as a frozen graph.
  ModelSpec(const Session& session, const SignatureValues& signature);

 private:
  friend struct Handles;

  std::shared_ptr<const core::ModelPart> part_;
};

// A merged model has the signature "serving_default", and each signature of model `k` under
// "graph_k_" and its key. It starts from copies of the models' variables, tables and assets as they
// are now.

/// The models side by side. The key "x" of model `k` becomes "graph_k_x".
Model concatenate_models(const std::vector<ModelSpec>& models, const SessionOptions& options = {});

/// An ensemble: all the models get the same inputs, and each floating-point output is the mean of
/// theirs. Entries are paired by key, or else by dtype and shape, and take the first model's keys.
Model average_models(const std::vector<ModelSpec>& models, const SessionOptions& options = {});

/// An output of one model and an input of the next, by their keys.
struct Connection {
  std::string output;
  std::string input;
};

struct ChainOptions {
  /// Each applies wherever two neighbours have its keys, which must be somewhere.
  std::vector<Connection> connections = {};
  SessionOptions session = {};
};

/// The models composed, in the order that data flows. An input is fed by the output that
/// `connections` give it, or else by the one with its key. An input that is left takes
/// the one spare output whose dtype and shape fit it. Throws if that leaves a choice.
Model chain_models(const std::vector<ModelSpec>& models, const ChainOptions& options = {});

}  // namespace tenon
