#pragma once

#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/function.h"
#include "graph/node.h"

namespace tenon::core {

struct Versions {
  int32_t producer = 0;
  int32_t min_consumer = 0;
};

/// Uniquely named nodes, in any order, and the functions that they call. Nodes are only ever added.
class Graph {
 public:
  Graph() = default;
  Graph(Graph&&) = default;  // NOLINT(performance-noexcept-move-constructor): a deque's may throw.
  Graph& operator=(Graph&&) = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  /// Throws if the name is taken, or the graph is finalized.
  NodeId add(Node node);
  /// For whoever builds the graph, to complete a node that refers to later ones. Its name is fixed.
  Node& edit(NodeId id) { return nodes_[id]; }

  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  auto begin() const { return nodes_.begin(); }
  auto end() const { return nodes_.end(); }

  /// `kNoNode` if there is none of that name.
  NodeId find(std::string_view name) const;
  /// Takes "name", "name:0" or "^name". Throws `Code::kNotFound`, with suggestions.
  NodeId node_named(std::string_view name) const;
  /// Takes "name:1", or "name" for output 0. Throws `Code::kNotFound`, with suggestions.
  Output output_named(std::string_view name) const;
  /// "name:0".
  std::string name_of(Output output) const;

  /// What the producer declares, else what a consumer expects, else `DType::kInvalid`.
  DType dtype_of(Output output) const;

  /// From now on, adding a node or a function is an error.
  void finalize() { is_finalized_ = true; }
  bool is_finalized() const { return is_finalized_; }

  FunctionLibrary functions;
  Versions versions;
  /// Nodes that give built variables their first values. A session runs each once, in this order.
  std::vector<NodeId> initializers;
  /// The nodes from this one on were added with the builders. Those before it came from a file.
  NodeId first_built = INT32_MAX;

 private:
  struct NameSlot {
    uint32_t hash = 0;
    NodeId id = kNoNode;
  };

  /// The slot that holds the name, or else the free one in which it belongs.
  size_t slot_for(std::string_view name, uint32_t hash) const;
  void grow_index();

  std::deque<Node> nodes_;
  /// The nodes by name: a hash table with linear probing, at most half full. A node-based map would
  /// cost each node an allocation, and most of the time of loading a large graph.
  std::vector<NameSlot> index_;
  bool is_finalized_ = false;
};

/// As `add_function` for the graph's library. It also asks for a reader that knows functions, and
/// throws if the graph is finalized.
void add_function(Graph& graph, const std::shared_ptr<const Function>& function,
                  const FunctionLibrary& callees);

/// "dense/Relu:1" as "dense/Relu" and 1. Without a number, the index is 0.
struct TensorName {
  std::string_view node;
  int32_t index;
};
TensorName parse_tensor_name(std::string_view name);

/// Whether the node is a Placeholder or PlaceholderV2, which must be fed.
bool is_placeholder(const Node& node);

/// The shape that a placeholder, with or without a default, declares. Unknown for other nodes.
Shape declared_shape(const Node& node);

}  // namespace tenon::core
