// What a schema says about one node: how many tensors each argument stands for, and their dtypes.
// Every function here needs a node whose op is registered, and throws if an attribute is missing.
#pragma once

#include <span>
#include <vector>

#include "graph/node.h"
#include "graph/schema.h"

namespace tenon::core {

/// The number of tensors that `arg` stands for.
int arg_size(const Node& node, const ArgSchema& arg);

/// One of a node's input or output tensors, as its schema declares it.
struct Port {
  const ArgSchema* arg;
  DType dtype;
};
std::vector<Port> input_ports(const Node& node);
std::vector<Port> output_ports(const Node& node);

/// Fills in the type and count attributes that the node leaves out and its inputs reveal, and then
/// checks its attributes and inputs against the schema. `DType::kInvalid` is an input of unknown
/// type.
void resolve_types(Node& node, std::span<const DType> inputs);

}  // namespace tenon::core
