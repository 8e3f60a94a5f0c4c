// Nodes and their attributes, as graphs and functions both store them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/function_ref.h"
#include "graph/node.h"

namespace tenon::core {

AttrValue decode_attr_value(std::string_view wire);
std::string encode_attr_value(const AttrValue& value);

/// The attributes in the map that is the field `number` of `message`.
Attrs decode_attrs(std::string_view message, uint32_t number);

/// Attributes that were decoded, by their bytes, which must outlive this. Most nodes of a graph
/// have the same few, and so can share them.
using SharedAttrs = std::unordered_map<std::string_view, Attrs>;

/// A NodeDef without its edges. An attribute that cannot be held becomes the node's fault. What
/// only TensorFlow needs is kept, still encoded, in an attribute that `encode_node` unpacks.
Node decode_node(std::string_view wire);
Node decode_node(std::string_view wire, SharedAttrs& shared);

/// Gives `node` the edges of its NodeDef. The two functions look up a data input and a control
/// input, and give `kNoNode` or throw if there is none: the node then gets a fault instead.
void connect_node(Node& node, std::string_view wire,
                  FunctionRef<Output(std::string_view)> find_output,
                  FunctionRef<NodeId(std::string_view)> find_node);

/// A NodeDef with these inputs. Throws, naming the node, if it has a fault or an internal op.
std::string encode_node(const Node& node, std::span<const std::string> inputs);

}  // namespace tenon::core
