// Copying nodes from one graph or body into another. Every pass that does so decides for itself
// which nodes it copies and where they go, and leaves their edges and frame names to this file.
#pragma once

#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "graph/node.h"

namespace tenon::core {

/// The index by which a `TensorMapping` is asked for the source of a control edge.
inline constexpr int32_t kControlEdge = -1;

/// What stands in the copy for a tensor of the source. It gives `Output{}` for a tensor that is not
/// copied yet, which in dependency order is one that a loop's back edge reads.
using TensorMapping = FunctionRef<Output(Output)>;
using NodeMapping = FunctionRef<NodeId(NodeId)>;

/// Makes a node of the source fit for the copy, by mapping its edges. An input that has no place
/// yet is left pending.
///
/// Two loops with one frame name would be one loop. So where the copy may hold other loops,
/// `frame_prefix` must be unique to this act of copying. It goes before an Enter's frame name.
void relocate(Node& node, TensorMapping place_of, std::string_view frame_prefix = {});
/// The same, where each node keeps its outputs and all places are known beforehand.
void renumber(Node& node, NodeMapping place_of, std::string_view frame_prefix = {});

/// Whether the input still refers to the source. Its `node` is then no valid id.
inline bool is_pending(Output input) { return input.node < kNoNode; }

/// Maps the inputs that `relocate` left pending, once all the nodes are copied.
void connect_back_edges(Node& node, TensorMapping place_of);

/// The frame name of the loop that the node enters, or null if it is no Enter.
const std::string* frame_of(const Node& node);

}  // namespace tenon::core
