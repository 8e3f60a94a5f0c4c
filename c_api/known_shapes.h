// What TensorFlow knows of a graph's shapes beyond each op's own rule.
#pragma once

#include <unordered_map>
#include <vector>

#include "ops/emit/graph_builder.h"

namespace tenon::c_api {

/// Follows sizes that are only partly known into the shapes that they spell out, and looks into
/// the functions that are used as ops.
class ShapeRefiner {
 public:
  /// Adds to the builder's facts about the nodes that have come since the last call.
  void catch_up(core::GraphBuilder& builder);

 private:
  void follow_partial_sizes(core::GraphBuilder& builder, core::NodeId id);

  core::NodeId refined_ = 0;
  std::unordered_map<core::NodeId, std::vector<Tensor>> partial_sizes_;
};

}  // namespace tenon::c_api
