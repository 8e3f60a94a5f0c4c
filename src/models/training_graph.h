// Telling a model from the loss, metrics and gradients that were built around it to train it.
//
// It goes by ops and edges alone. Gradients start from a Fill of ones. A layer is a node where
// weights meet data. Labels are the inputs that reach no layer, and the prediction is the tensor
// that they are compared with.
#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"
#include "models/topology.h"

namespace tenon::core {

struct Training {
  /// The tensors that lead into the loss, one for each head of the model.
  std::vector<Output> predictions;
  /// What the metrics and the loss make of those, such as probabilities and classes.
  std::vector<Output> refinements = {};
  /// For each node, whether it is computed from a layer, and needs no labels, loss or gradients.
  std::vector<bool> is_for_inference = {};
  /// False if there are no gradients and no loss op, so that what looks like a loss may be a
  /// result.
  bool is_evident = false;
};

/// Nothing if the graph shows no sign of training.
std::optional<Training> find_training(const Graph& graph, const Topology& topology);

}  // namespace tenon::core
