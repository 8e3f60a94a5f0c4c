#include "transforms/prune.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "ops/flow/control.h"
#include "ops/registry.h"

namespace tenon::core {
namespace {

/// A depth-first walk that lists each node after all that it depends on.
class DependencyWalk {
 public:
  explicit DependencyWalk(const std::vector<Node>& nodes)
      : nodes_(nodes), marks_(nodes.size(), Mark::kNew) {}

  std::vector<NodeId> from(std::vector<NodeId> roots) {
    roots_ = std::move(roots);
    // Back edges add roots as the walk goes.
    for (size_t done = 0; done < roots_.size();) {
      enter(roots_[done++]);
      while (!path_.empty()) advance();
    }
    return std::move(order_);
  }

 private:
  enum class Mark : uint8_t { kNew, kOnPath, kListed };
  struct Visit {
    NodeId node;
    size_t next_edge;
  };

  void enter(NodeId id) {
    if (marks_[id] == Mark::kOnPath) refuse_cycle(id);
    if (marks_[id] == Mark::kListed) return;
    marks_[id] = Mark::kOnPath;
    path_.push_back({id, 0});
  }

  void advance() {
    const NodeId id = path_.back().node;
    const Node& node = nodes_[id];
    const size_t edge = path_.back().next_edge++;
    if (edge < node.inputs.size()) {
      const NodeId producer = node.inputs[edge].node;
      is_back_edge(nodes_[producer], node) ? roots_.push_back(producer) : enter(producer);
    } else if (edge < node.inputs.size() + node.controls.size()) {
      enter(node.controls[edge - node.inputs.size()]);
    } else {
      marks_[id] = Mark::kListed;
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

  const std::vector<Node>& nodes_;
  std::vector<Mark> marks_;
  std::vector<NodeId> roots_;
  std::vector<Visit> path_;
  std::vector<NodeId> order_;
};

/// Copies nodes out of a graph as they are asked for, with arguments in place of fed tensors.
class Cutter {
 public:
  Cutter(const Graph& graph, std::span<const CutFeed> feeds) : graph_(graph) {
    for (const CutFeed& feed : feeds) {
      const Node& fed = graph[feed.tensor.node];
      Node argument = make_argument(std::ssize(body_.nodes), feed.dtype);
      argument.name = fed.name;
      argument.attrs.set("shape", feed.shape);
      const Output added = append(body_, std::move(argument));
      if (!arguments_.emplace(std::pair(feed.tensor.node, feed.tensor.index), added).second) {
        fail("'{}' is fed twice", graph.name_of(feed.tensor));
      }
      // Whoever waits for a fed placeholder waits for the feed.
      if (is_placeholder(fed)) copies_[feed.tensor.node] = added.node;
    }
  }

  Body cut(std::span<const Output> fetches, std::span<const NodeId> targets) && {
    size_t connected = body_.nodes.size();
    for (const Output fetch : fetches) body_.results.push_back(copy_of(fetch));
    for (const NodeId target : targets) body_.effects.push_back(copy_of(target));
    for (; connected < body_.nodes.size(); ++connected) {
      // Copying adds nodes, which moves those that are there.
      std::vector<Output> inputs = std::move(body_.nodes[connected].inputs);
      std::vector<NodeId> controls = std::move(body_.nodes[connected].controls);
      for (Output& input : inputs) input = copy_of(input);
      for (NodeId& control : controls) control = copy_of(control);
      body_.nodes[connected].inputs = std::move(inputs);
      body_.nodes[connected].controls = std::move(controls);
    }
    return std::move(body_);
  }

 private:
  NodeId copy_of(NodeId id) {
    const auto [copy, is_new] = copies_.try_emplace(id);
    if (is_new) copy->second = append(body_, graph_[id]).node;
    return copy->second;
  }

  Output copy_of(Output output) {
    const auto fed = arguments_.find({output.node, output.index});
    return fed != arguments_.end() ? fed->second : Output{copy_of(output.node), output.index};
  }

  const Graph& graph_;
  std::unordered_map<NodeId, NodeId> copies_;  // A small part of a large graph must cost little.
  std::map<std::pair<NodeId, int32_t>, Output> arguments_;
  Body body_;
};

}  // namespace

Body cut(const Graph& graph, std::span<const CutFeed> feeds, std::span<const Output> fetches,
         std::span<const NodeId> targets) {
  Body body = Cutter(graph, feeds).cut(fetches, targets);
  return prune(std::move(body));
}

Body prune(Body body) {
  std::vector<NodeId> roots;
  roots.reserve(body.results.size() + body.effects.size());
  for (const Output result : body.results) roots.push_back(result.node);
  roots.insert(roots.end(), body.effects.begin(), body.effects.end());
  const std::vector<NodeId> order = DependencyWalk(body.nodes).from(std::move(roots));
  if (order.size() == body.nodes.size() && std::is_sorted(order.begin(), order.end())) return body;

  std::vector<NodeId> position(body.nodes.size(), kNoNode);
  for (size_t i = 0; i < order.size(); ++i) position[order[i]] = static_cast<NodeId>(i);
  Body pruned{.results = std::move(body.results), .effects = std::move(body.effects)};
  pruned.nodes.reserve(order.size());
  for (const NodeId id : order) {
    Node& node = pruned.nodes.emplace_back(std::move(body.nodes[id]));
    for (Output& input : node.inputs) input.node = position[input.node];
    for (NodeId& control : node.controls) control = position[control];
  }
  for (Output& result : pruned.results) result.node = position[result.node];
  for (NodeId& effect : pruned.effects) effect = position[effect];
  return pruned;
}

Output append(Body& body, Node node) {
  body.nodes.push_back(std::move(node));
  return {static_cast<NodeId>(body.nodes.size() - 1), 0};
}

Node make_argument(int64_t index, DType dtype) {
  return make_node("_Arg", {}, {{"T", dtype}, {"index", index}});
}

}  // namespace tenon::core
