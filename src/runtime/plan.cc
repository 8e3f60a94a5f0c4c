#include "runtime/plan.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/node_types.h"
#include "graph/op.h"
#include "ops/flow/control.h"
#include "runtime/schedule.h"
#include "transforms/body_builder.h"

namespace tenon::core {
namespace {

Step::Kind kind_of(const Node& node) {
  switch (flow_of(node)) {
    case Flow::kSwitch: return Step::Kind::kSwitch;
    case Flow::kMerge: return Step::Kind::kMerge;
    case Flow::kEnter:
    case Flow::kNextIteration: return Step::Kind::kForward;
    case Flow::kExit: return Step::Kind::kExit;
    case Flow::kLoopCond: return Step::Kind::kLoopCond;
    case Flow::kControlTrigger: return Step::Kind::kTrigger;
    case Flow::kNone: break;
  }
  if (node.op == "Identity") return Step::Kind::kForward;
  if (node.op == "NoOp") return Step::Kind::kGate;
  if (node.def->run == nullptr) fail(Code::kUnimplemented, "{} cannot run here", describe(node));
  return Step::Kind::kOp;
}

Range append_range(std::vector<int32_t>& array, const std::vector<int32_t>& items) {
  const Range range{static_cast<int32_t>(array.size()), static_cast<int32_t>(items.size())};
  array.insert(array.end(), items.begin(), items.end());
  return range;
}

/// Turns a schedule into steps, and finds where each slot is last read.
class ProgramWriter {
 public:
  /// `first_slots` has each node's first output, and ends with the number of slots.
  ProgramWriter(const std::vector<Node>& nodes, const std::vector<Slot>& first_slots)
      : nodes_(nodes),
        first_slots_(first_slots),
        step_of_(nodes.size(), kNoStep),
        release_after_(first_slots.back(), kNoStep),
        serves_whole_loop_(first_slots.back(), false) {}

  /// Slots that are `kept` are neither released nor overwritten.
  Program write(const std::vector<Turn>& turns, const std::vector<bool>& kept) && {
    for (const Turn& turn : turns) {
      switch (turn.kind) {
        case Turn::Kind::kNode: add_node(turn.node); break;
        case Turn::Kind::kLoopBegin: begin_loop(); break;
        case Turn::Kind::kLoopEnd: end_loop(); break;
      }
    }
    for (Slot slot = 0; slot < std::ssize(kept); ++slot) {
      if (kept[slot]) release_after_[slot] = kNoStep;
    }
    list_releases();
    mark_last_uses();
    return std::move(program_);
  }

 private:
  static constexpr int32_t kNoStep = -1;

  struct OpenLoop {
    int32_t begin;
    std::vector<int32_t> exits = {};
    std::vector<int32_t> next_iterations = {};
    std::vector<Slot> constants = {};
    std::vector<int32_t> expiring = {};
  };

  int32_t next_step() const { return static_cast<int32_t>(program_.steps.size()); }

  void add_node(NodeId id) {
    const Node& node = nodes_[id];
    const int32_t at = step_of_[id] = next_step();
    Step step{.kind = kind_of(node),
              .node = &node,
              .outputs = {first_slots_[id], first_slots_[id + 1] - first_slots_[id]}};

    std::vector<Slot> inputs;
    for (const Output input : node.inputs) {
      const Slot slot = inputs.emplace_back(first_slots_[input.node] + input.index);
      release_after_[slot] = at;
      if (serves_whole_loop_[slot]) loops_.back().constants.push_back(slot);
    }
    step.inputs = append_range(program_.inputs, inputs);
    std::vector<int32_t> guards;
    for (const NodeId control : node.controls) {
      if (step_of_[control] == kNoStep) continue;
      guards.push_back(step_of_[control]);
      if (flow_of(nodes_[control]) == Flow::kEnter && !is_constant_enter(nodes_[control]) &&
          !loops_.empty()) {
        loops_.back().expiring.push_back(step_of_[control]);
      }
    }
    step.guards = append_range(program_.guards, guards);

    // Only a NextIteration's output can have a reader already.
    for (Slot slot = first_slots_[id]; slot < first_slots_[id + 1]; ++slot) {
      if (release_after_[slot] == kNoStep) release_after_[slot] = at;
      serves_whole_loop_[slot] = is_constant_enter(node);
    }
    if (flow_of(node) == Flow::kExit) loops_.back().exits.push_back(at);
    if (flow_of(node) == Flow::kNextIteration) loops_.back().next_iterations.push_back(at);
    program_.steps.push_back(step);
  }

  void begin_loop() {
    loops_.push_back({next_step()});
    program_.steps.push_back({Step::Kind::kLoopBegin});
  }

  void end_loop() {
    const OpenLoop& loop = loops_.back();
    for (const Slot slot : loop.constants) release_after_[slot] = next_step();
    program_.steps[loop.begin].guards = append_range(program_.guards, loop.exits);
    program_.steps.push_back({.kind = Step::Kind::kLoopEnd,
                              .loop_begin = loop.begin,
                              .guards = append_range(program_.guards, loop.next_iterations),
                              .expiring = append_range(program_.guards, loop.expiring)});
    loops_.pop_back();
  }

  void list_releases() {
    for (const int32_t at : release_after_) {
      if (at != kNoStep) ++program_.steps[at].releases.count;
    }
    int32_t total = 0;
    for (Step& step : program_.steps) {
      step.releases.first = total;
      total += std::exchange(step.releases.count, 0);
    }
    program_.releases.resize(total);
    for (Slot slot = 0; slot < std::ssize(release_after_); ++slot) {
      if (release_after_[slot] == kNoStep) continue;
      Range& releases = program_.steps[release_after_[slot]].releases;
      program_.releases[releases.first + releases.count++] = slot;
    }
  }

  void mark_last_uses() {
    program_.is_last_use = std::make_unique<bool[]>(program_.inputs.size());
    std::vector<int32_t> last_read(release_after_.size(), -1);
    for (int32_t at = 0; at < next_step(); ++at) {
      const Range inputs = program_.steps[at].inputs;
      for (int32_t i = inputs.first; i < inputs.first + inputs.count; ++i) {
        const Slot slot = program_.inputs[i];
        if (release_after_[slot] != at) continue;
        // A step that reads a slot twice may take it through neither input.
        const int32_t earlier = std::exchange(last_read[slot], i);
        program_.is_last_use[earlier < 0 ? i : earlier] = earlier < 0;
      }
    }
  }

  const std::vector<Node>& nodes_;
  const std::vector<Slot>& first_slots_;
  std::vector<int32_t> step_of_;
  std::vector<int32_t> release_after_;
  std::vector<bool> serves_whole_loop_;
  std::vector<OpenLoop> loops_;
  Program program_;
};

/// The reads of weights that are only fetched or saved. Each run does those anew, so that the plan
/// keeps no raw copy of a weight that is held packed.
std::vector<bool> find_passing_reads(const std::vector<Node>& nodes) {
  const bool is_straight =
      std::ranges::all_of(nodes, [](const Node& node) { return flow_of(node) == Flow::kNone; });
  std::vector<bool> is_passing(nodes.size(), false);
  for (size_t id = 0; id < nodes.size(); ++id) {
    is_passing[id] = nodes[id].op == "_ReadWeight";
    if (is_straight && nodes[id].op == "SaveV2") continue;
    for (const Output input : nodes[id].inputs) is_passing[input.node] = false;
  }
  return is_passing;
}

std::vector<bool> find_weights(const std::vector<Node>& nodes) {
  const std::vector<bool> is_passing = find_passing_reads(nodes);
  std::vector<bool> is_weight(nodes.size(), false);
  for (size_t id = 0; id < nodes.size(); ++id) {
    const Node& node = nodes[id];
    is_weight[id] = can_be_weight(node) && node.controls.empty() && !is_passing[id] &&
                    std::all_of(node.inputs.begin(), node.inputs.end(),
                                [&](Output input) { return is_weight[input.node]; });
  }
  return is_weight;
}

std::vector<Slot> assign_slots(const std::vector<Node>& nodes) {
  std::vector<Slot> first_slots{0};
  for (const Node& node : nodes) {
    int64_t end = first_slots.back();
    for (const ArgSchema& arg : node.def->signature().outputs) end += arg_size(node, arg);
    require(std::in_range<Slot>(end), "the graph has too many tensors");
    first_slots.push_back(static_cast<Slot>(end));
  }
  return first_slots;
}

}  // namespace

Plan make_plan(Body body, size_t argument_count) {
  const std::vector<bool> is_weight = find_weights(body.nodes);
  std::vector<bool> is_outside = is_weight;
  for (size_t id = 0; id < body.nodes.size(); ++id) {
    if (body.nodes[id].op == "_Dead") is_outside[id] = true;
  }
  std::vector<Turn> main_turns = schedule(body, is_outside);

  Plan plan;
  plan.nodes = std::move(body.nodes);
  plan.results = std::move(body.results);
  plan.arguments.assign(argument_count, kNoSlot);
  const std::vector<Slot> first_slots = assign_slots(plan.nodes);
  plan.slot_count = first_slots.back();
  plan.is_needed = std::make_unique<bool[]>(plan.slot_count);

  std::vector<bool> kept(plan.slot_count, false);
  const auto note_read = [&](Output output, bool by_main) {
    const Slot slot = first_slots[output.node] + output.index;
    if (output.index >= first_slots[output.node + 1] - first_slots[output.node]) {
      fail("{} has no output {}", describe(plan.nodes[output.node]), output.index);
    }
    plan.is_needed[slot] = true;
    if (by_main && is_weight[output.node] && !kept[slot]) {
      plan.weights.push_back(slot);
      kept[slot] = true;
    }
    return slot;
  };
  std::vector<Turn> setup_turns;
  for (NodeId id = 0; id < std::ssize(plan.nodes); ++id) {
    const Node& node = plan.nodes[id];
    for (const Output input : node.inputs) note_read(input, !is_weight[id]);
    if (is_weight[id]) setup_turns.push_back({Turn::Kind::kNode, id});
    if (node.op == "_Weight") plan.variables.push_back(&node);
    if (node.op == "_Arg") {
      const int64_t index = node.attr<int64_t>("index");
      require(index >= 0 && index < std::ssize(plan.arguments), "there is no argument {}", index);
      plan.arguments[index] = first_slots[id];
    }
    plan.has_writes |= node.def->effect == Effect::kWrite;
  }
  for (const Output result : plan.results) plan.result_slots.push_back(note_read(result, true));
  for (const Slot slot : plan.result_slots) kept[slot] = true;

  std::erase_if(main_turns, [&](const Turn& turn) {
    return turn.kind == Turn::Kind::kNode && plan.nodes[turn.node].op == "_Arg";
  });
  plan.setup = ProgramWriter(plan.nodes, first_slots).write(setup_turns, kept);
  plan.main = ProgramWriter(plan.nodes, first_slots).write(main_turns, kept);
  return plan;
}

}  // namespace tenon::core
