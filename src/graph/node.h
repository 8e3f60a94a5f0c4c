#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attr.h"
#include "tenon/error.h"

namespace tenon::core {

class Op;

/// A node's position in its graph or body.
using NodeId = int32_t;
inline constexpr NodeId kNoNode = -1;

/// One of a node's outputs.
struct Output {
  NodeId node = kNoNode;
  int32_t index = 0;

  friend bool operator==(const Output&, const Output&) = default;
};

struct Node {
  std::string name = {};
  /// An op's name, or a function's.
  std::string op;
  /// Null if `op` is not a registered op. Such a node is opaque, but is kept.
  const Op* def = nullptr;
  std::vector<Output> inputs = {};
  std::vector<NodeId> controls = {};
  /// As the file had them: `attr` supplies the defaults.
  Attrs attrs = {};
  std::string device = {};
  /// What is wrong with the node. It is raised only by a run that needs the node.
  std::shared_ptr<const Error> fault = {};

  /// The attribute or its default, or null if there is neither.
  const AttrValue* find_attr(std::string_view attr_name) const;
  /// Throws if there is neither.
  const AttrValue& attr_value(std::string_view attr_name) const;

  template <class T>
  const T& attr(std::string_view attr_name) const {
    return attr_value(attr_name).get<T>();
  }
};

/// "node 'dense/MatMul' (MatMul)".
std::string describe(const Node& node);

/// The value of a sound Const, if that is held as a weight. Otherwise null.
std::shared_ptr<Weight> constant_weight(const Node& node);

/// Records an error, with the node's name in front, unless the node already has one.
void set_fault(Node& node, const Error& error);

}  // namespace tenon::core
