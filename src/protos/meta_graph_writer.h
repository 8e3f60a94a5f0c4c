#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "protos/meta_graph.h"

namespace tenon::core {

/// What TensorFlow's Python needs in order to make a `tf.Variable` of a node.
struct VariableDef {
  std::string variable;
  std::string initializer;
  std::string snapshot;
  /// May be empty.
  std::string initial_value;
  bool is_resource = false;
  bool is_trainable = false;
};

struct MetaGraphExtras {
  Tags tags = {};
  /// They join the collection of variables, unless a collection has them already.
  std::vector<VariableDef> variables = {};
  /// Whether the graph has all the nodes of the one that `MetaGraph::rest` was read with.
  bool has_original_nodes = false;
  bool has_original_saver = false;
  /// Whether the signatures, assets and init ops are the original ones too. If not, the object
  /// graph is dropped: TensorFlow 2 would run it in place of the changed model.
  bool is_unchanged = false;
};

/// A MetaGraphDef. The init op goes by `meta.collections`, and `meta.rest` supplies all that the
/// other members do not hold, as far as that still fits the graph.
std::string encode_meta_graph(const MetaGraph& meta, const MetaGraphExtras& extras);

std::string encode_saved_model(std::span<const std::string_view> meta_graphs);

}  // namespace tenon::core
