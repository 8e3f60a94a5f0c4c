#include "transforms/prune.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "graph/copy.h"
#include "ops/flow/control.h"
#include "ops/registry.h"

namespace tenon::core {
namespace {

/// Where each node stands in a walk's order. It is allocated in pages, so that cutting a small part
/// out of a large graph costs little.
class WalkPositions {
 public:
  static constexpr NodeId kUnseen = -1;
  static constexpr NodeId kOnPath = -2;

  explicit WalkPositions(size_t node_count) : pages_(node_count / kPageSize + 1) {}

  NodeId& operator[](NodeId id) {
    std::unique_ptr<Page>& page = pages_[id / kPageSize];
    if (!page) (page = std::make_unique<Page>())->fill(kUnseen);
    return (*page)[id % kPageSize];
  }

 private:
  static constexpr size_t kPageSize = 512;
  using Page = std::array<NodeId, kPageSize>;

  std::vector<std::unique_ptr<Page>> pages_;
};

/// The nodes of a body, as a walk sees them.
struct BodyNodes {
  const std::vector<Node>& nodes;

  size_t size() const { return nodes.size(); }
  const Node& operator[](NodeId id) const { return nodes[id]; }
  static Output source(Output edge) { return edge; }
};

/// The nodes of a graph, followed by an argument for each fed tensor, which takes over its readers.
class FedGraph {
 public:
  FedGraph(const Graph& graph, std::span<const CutFeed> feeds) : graph_(graph) {
    for (const CutFeed& feed : feeds) {
      const auto [id, index] = feed.tensor;
      const auto place = static_cast<NodeId>(size());
      Node& argument = arguments_.emplace_back(make_argument(std::ssize(arguments_), feed.dtype));
      argument.name = graph[id].name;
      argument.attrs.set("shape", feed.shape);
      if (!fed_.emplace(std::pair(id, index), place).second) {
        fail("'{}' is fed twice", graph.name_of(feed.tensor));
      }
      // Whoever waits for a fed placeholder waits for the feed.
      if (is_placeholder(graph[id])) fed_.emplace(std::pair(id, kControlEdge), place);
    }
  }

  size_t size() const { return graph_.size() + arguments_.size(); }
  const Node& operator[](NodeId id) const {
    return id < graph_.size() ? graph_[id] : arguments_[id - graph_.size()];
  }
  Output source(Output edge) const {
    const auto fed = fed_.find({edge.node, edge.index});
    return fed != fed_.end() ? Output{fed->second, 0} : edge;
  }

 private:
  const Graph& graph_;
  std::vector<Node> arguments_;
  std::map<std::pair<NodeId, int32_t>, NodeId> fed_;
};

/// A depth-first walk that lists each node after all that it depends on.
template <class Nodes>
class DependencyWalk {
 public:
  DependencyWalk(const Nodes& nodes, std::span<const Output> results,
                 std::span<const NodeId> effects)
      : nodes_(nodes), positions_(nodes.size()) {
    for (const Output result : results) roots_.push_back(nodes.source(result).node);
    for (const NodeId effect : effects) roots_.push_back(nodes.source({effect, kControlEdge}).node);
    // Back edges add roots as the walk goes.
    for (size_t done = 0; done < roots_.size();) {
      enter(roots_[done++]);
      while (!path_.empty()) advance();
    }
  }

  const std::vector<NodeId>& order() const { return order_; }
  /// Where the source of an edge of a listed node stands in the order.
  Output place_of(Output edge) {
    const Output source = nodes_.source(edge);
    return {positions_[source.node], source.index};
  }

 private:
  struct Visit {
    NodeId node;
    uint32_t next_edge;
  };

  void enter(NodeId id) {
    NodeId& position = positions_[id];
    if (position == WalkPositions::kOnPath) refuse_cycle(id);
    if (position != WalkPositions::kUnseen) return;
    position = WalkPositions::kOnPath;
    path_.push_back({id, 0});
  }

  void advance() {
    const NodeId id = path_.back().node;
    const Node& node = nodes_[id];
    const size_t edge = path_.back().next_edge++;
    if (edge < node.inputs.size()) {
      const NodeId producer = nodes_.source(node.inputs[edge]).node;
      is_back_edge(nodes_[producer], node) ? roots_.push_back(producer) : enter(producer);
    } else if (edge < node.inputs.size() + node.controls.size()) {
      enter(nodes_.source({node.controls[edge - node.inputs.size()], kControlEdge}).node);
    } else {
      positions_[id] = static_cast<NodeId>(order_.size());
      order_.push_back(id);
      path_.pop_back();
    }
  }

  [[noreturn]] void refuse_cycle(NodeId start) const {
    std::vector<std::string> names;
    for (auto visit = path_.rbegin(); names.empty() || (visit - 1)->node != start; ++visit) {
      names.push_back(nodes_[visit->node].name);
    }
    fail("the graph has a cycle that is not a loop, through {}", quoted_list(names));
  }

  const Nodes& nodes_;
  WalkPositions positions_;
  std::vector<NodeId> roots_;
  std::vector<Visit> path_;
  std::vector<NodeId> order_;
};

/// Points the edges, results and effects of a body that holds the listed nodes at their new places.
template <class Nodes>
void follow_order(Body& body, DependencyWalk<Nodes>& walk) {
  const auto place_of = [&](Output edge) { return walk.place_of(edge); };
  for (Node& node : body.nodes) relocate(node, place_of);
  for (Output& result : body.results) result = place_of(result);
  for (NodeId& effect : body.effects) effect = place_of({effect, kControlEdge}).node;
}

/// Moves `nodes[order[i]]` to `nodes[i]` and drops the others, without a second array of nodes.
void rearrange(std::vector<Node>& nodes, const std::vector<NodeId>& order) {
  const auto count = static_cast<NodeId>(order.size());
  std::vector<bool> is_waiting(nodes.size());  // Whether the node there has yet to be moved.
  for (NodeId i = 0; i < count; ++i) is_waiting[order[i]] = order[i] != i;
  // Filling a gap leaves one where its node came from. This gives the gap at which that ends.
  const auto fill_from = [&](NodeId gap) {
    for (; gap < count && is_waiting[order[gap]]; gap = order[gap]) {
      nodes[gap] = std::move(nodes[order[gap]]);
      is_waiting[order[gap]] = false;
    }
    return gap;
  };
  for (NodeId i = 0; i < count; ++i) {
    if (!is_waiting[i]) fill_from(i);
  }
  // The nodes that are left take each other's places, in cycles.
  for (NodeId i = 0; i < count; ++i) {
    if (!is_waiting[i]) continue;
    Node first = std::move(nodes[i]);
    is_waiting[i] = false;
    nodes[fill_from(i)] = std::move(first);
  }
  const bool shrinks_much = order.size() < nodes.size() / 2;
  nodes.erase(nodes.begin() + std::ssize(order), nodes.end());
  if (shrinks_much) nodes.shrink_to_fit();
}

}  // namespace

Body cut(const Graph& graph, std::span<const CutFeed> feeds, std::span<const Output> fetches,
         std::span<const NodeId> targets) {
  const FedGraph nodes(graph, feeds);
  DependencyWalk walk(nodes, fetches, targets);
  Body body{.results = {fetches.begin(), fetches.end()},
            .effects = {targets.begin(), targets.end()}};
  body.nodes.reserve(walk.order().size());
  for (const NodeId id : walk.order()) body.nodes.push_back(nodes[id]);
  follow_order(body, walk);
  return body;
}

Body prune(Body body) {
  const BodyNodes nodes{body.nodes};
  DependencyWalk walk(nodes, body.results, body.effects);
  if (walk.order().size() == body.nodes.size() && std::ranges::is_sorted(walk.order())) return body;
  rearrange(body.nodes, walk.order());
  follow_order(body, walk);
  return body;
}

Output append(Body& body, Node node) {
  body.nodes.push_back(std::move(node));
  return {static_cast<NodeId>(body.nodes.size() - 1), 0};
}

Node make_argument(int64_t index, DType dtype) {
  return make_node("_Arg", {}, {{"T", dtype}, {"index", index}});
}

}  // namespace tenon::core
