#include "runtime/schedule.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <string_view>
#include <tuple>

#include "base/fail.h"
#include "graph/op.h"
#include "ops/flow/control.h"

namespace tenon::core {
namespace {

enum class Lateness : uint8_t { kNone, kWrite, kDequeue, kFetchedRef, kNextIteration };

Lateness lateness_of(const Node& node) {
  if (flow_of(node) == Flow::kNextIteration) return Lateness::kNextIteration;
  if (node.op == "_ReadRef" && node.attr<bool>("is_fetch")) return Lateness::kFetchedRef;
  // It may need what an enqueue of the same run brings.
  if (node.op.starts_with("QueueDequeue")) return Lateness::kDequeue;
  return node.def->effect == Effect::kWrite ? Lateness::kWrite : Lateness::kNone;
}

/// Orders units: a unit is a node, or a whole frame as seen from the frame around it. Nodes keep
/// their ids, and frames are numbered after them.
class Scheduler {
 public:
  Scheduler(const Body& body, const std::vector<bool>& is_outside)
      : nodes_(body.nodes), is_outside_(is_outside), root_(static_cast<int>(nodes_.size())) {
    units_.resize(nodes_.size() + 1);
    frames_.push_back({});
  }

  std::vector<Turn> run(const std::vector<Output>& results) && {
    for (NodeId id = 0; id < root_; ++id) {
      if (!is_outside_[id]) place(id);
    }
    for (NodeId id = 0; id < root_; ++id) {
      if (!is_outside_[id]) check_back_edges(id);
    }
    for (const Output result : results) {
      const int home = is_outside_[result.node] ? root_ : units_[result.node].output_home;
      if (home != root_) {
        fail("'{}' cannot be fetched: it is inside {}", nodes_[result.node].name,
             describe_frame(home));
      }
    }
    for (int unit = 0; unit < std::ssize(units_); ++unit) {
      if (units_[unit].home != kNowhere && units_[unit].waiting_for == 0) make_ready(unit);
    }
    return take_turns();
  }

 private:
  static constexpr int kNowhere = -1;

  struct Unit {
    int home = kNowhere;         // The frame in which it runs.
    int output_home = kNowhere;  // The frame in which its outputs are read.
    int waiting_for = 0;
    Lateness lateness = Lateness::kNone;
    NodeId position = 0;
    std::vector<int> followers = {};
  };

  using Rank = std::tuple<Lateness, NodeId, int>;
  struct Frame {
    std::string_view name = {};
    int units_left = 0;
    std::priority_queue<Rank, std::vector<Rank>, std::greater<>> ready = {};
  };

  Frame& frame(int unit) { return frames_[unit - root_]; }

  std::string describe_frame(int unit) {
    return unit == root_ ? "no loop" : fmt::format("the loop '{}'", frame(unit).name);
  }

  void follow(int leader, int follower) {
    units_[leader].followers.push_back(follower);
    ++units_[follower].waiting_for;
  }

  void settle(int unit, int home, NodeId position) {
    units_[unit].home = units_[unit].output_home = home;
    units_[unit].position = position;
    ++frame(home).units_left;
  }

  /// Makes `id` follow a node that it reads or waits for, and returns the frame that this puts it
  /// in.
  int connect(NodeId source, NodeId id, int home) {
    if (is_outside_[source]) return home;
    const int source_home = units_[source].output_home;
    if (home != kNowhere && home != source_home) {
      fail("{} has inputs from both {} and {}", describe(nodes_[id]), describe_frame(home),
           describe_frame(source_home));
    }
    const Flow flow = flow_of(nodes_[source]);
    if (flow != Flow::kEnter) follow(flow == Flow::kExit ? units_[source].home : source, id);
    return source_home;
  }

  void place(NodeId id) {
    const Node& node = nodes_[id];
    int home = kNowhere;
    for (const Output input : node.inputs) {
      if (is_back_edge(nodes_[input.node], node)) continue;
      if (flow_of(nodes_[input.node]) == Flow::kNextIteration) {
        fail("{} reads a NextIteration, which only a Merge may do", describe(node));
      }
      home = connect(input.node, id, home);
    }
    for (const NodeId control : node.controls) home = connect(control, id, home);
    if (home == kNowhere) home = root_;
    settle(id, home, id);
    units_[id].lateness = lateness_of(node);
    if (node.def->effect == Effect::kWrite) units_[home].lateness = Lateness::kWrite;

    const Flow flow = flow_of(node);
    if (home == root_ && (flow == Flow::kExit || flow == Flow::kNextIteration)) {
      fail("{} is not inside a loop; a tensor inside a loop cannot be fed", describe(node));
    }
    if (flow == Flow::kExit) units_[id].output_home = units_[home].home;
    if (flow == Flow::kEnter) enter(id, node.attr<std::string>("frame_name"));
  }

  void enter(NodeId id, std::string_view name) {
    const int home = units_[id].home;
    const auto [child, is_new] = children_.try_emplace({home, name}, units_.size());
    if (is_new) {
      units_.emplace_back();
      frames_.push_back({.name = name});
      settle(child->second, home, id);
    }
    units_[id].output_home = child->second;
    follow(id, child->second);
  }

  void check_back_edges(NodeId id) {
    for (const Output input : nodes_[id].inputs) {
      if (is_back_edge(nodes_[input.node], nodes_[id]) &&
          units_[input.node].home != units_[id].home) {
        fail("{} and its NextIteration are not in the same loop", describe(nodes_[id]));
      }
    }
  }

  void make_ready(int unit) {
    frame(units_[unit].home).ready.emplace(units_[unit].lateness, units_[unit].position, unit);
  }

  void finish(int unit) {
    --frame(units_[unit].home).units_left;
    for (const int follower : units_[unit].followers) {
      if (--units_[follower].waiting_for == 0) make_ready(follower);
    }
  }

  std::vector<Turn> take_turns() {
    std::vector<Turn> turns;
    for (int open = root_;;) {
      if (auto& ready = frame(open).ready; !ready.empty()) {
        const int unit = std::get<2>(ready.top());
        ready.pop();
        if (unit < root_) {
          turns.push_back({Turn::Kind::kNode, unit});
          finish(unit);
        } else {
          turns.push_back({Turn::Kind::kLoopBegin});
          open = unit;
        }
        continue;
      }
      require(
          frame(open).units_left == 0,
          "the graph has a cycle: a loop needs its own result, or two loops have one frame_name");
      if (open == root_) return turns;
      turns.push_back({Turn::Kind::kLoopEnd});
      finish(open);
      open = units_[open].home;
    }
  }

  const std::vector<Node>& nodes_;
  const std::vector<bool>& is_outside_;
  const int root_;
  std::vector<Unit> units_;
  std::vector<Frame> frames_;
  std::map<std::pair<int, std::string_view>, int> children_;
};

}  // namespace

std::vector<Turn> schedule(const Body& body, const std::vector<bool>& is_outside) {
  return Scheduler(body, is_outside).run(body.results);
}

}  // namespace tenon::core
