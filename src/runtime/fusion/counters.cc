// TensorFlow gives a loop a counter of its own, which mostly repeats the one that its author wrote.
#include <algorithm>
#include <map>
#include <numeric>

#include "ops/flow/control.h"
#include "runtime/fusion/passes.h"
#include "tensor/tensors.h"

namespace tenon::core {
namespace {

/// All that decides a counter's values, and when it is live.
struct Counting {
  std::string_view frame;
  NodeId condition;
  DType dtype;
  int64_t start;
  int64_t step;
  std::vector<NodeId> first_awaits;
  std::vector<NodeId> later_awaits;

  auto operator<=>(const Counting&) const = default;
};

/// A loop variable that starts at a constant, and grows by another.
struct Counter {
  NodeId merge;
  NodeId gate;  // Its Switch.
  Counting counting;
};

class CounterFinder {
 public:
  explicit CounterFinder(const Body& body) : nodes_(body.nodes) {}

  std::optional<Counter> at(NodeId id) const {
    const Node* merge = sound({id, 0}, "Merge");
    if (merge == nullptr || merge->inputs.size() != 2 || !merge->controls.empty()) return {};
    const Node* enter = sound(merge->inputs[0], "Enter");
    const Node* next = sound(merge->inputs[1], "NextIteration");
    if (enter == nullptr || next == nullptr || is_constant_enter(*enter)) return {};
    const Node* sum = sound(next->inputs[0], "AddV2");
    if (sum == nullptr) sum = sound(next->inputs[0], "Add");
    if (sum == nullptr) return {};
    const NodeId condition = condition_of(sum->inputs[0]);
    const NodeId gate = sum->inputs[0].node;
    const Tensor* start = integer(enter->inputs[0]);
    const Tensor* step = integer(sum->inputs[1]);
    if (condition == kNoNode || nodes_[gate].inputs[0] != Output{id, 0} || !start || !step) {
      return {};
    }
    std::vector<NodeId> later = next->controls;
    later.insert(later.end(), sum->controls.begin(), sum->controls.end());
    // These only say that the body is running, as the counter's own Switch does.
    std::erase_if(later, [&](NodeId control) {
      const Node* pivot = sound({control, 0}, "Identity");
      return pivot && pivot->controls.empty() && condition_of(pivot->inputs[0]) == condition;
    });
    std::ranges::sort(later);
    return Counter{id,
                   gate,
                   {enter->attr<std::string>("frame_name"), condition, start->dtype(),
                    to_ints(*start)[0], to_ints(*step)[0], enter->controls, std::move(later)}};
  }

 private:
  const Node* sound(Output output, std::string_view op) const {
    const Node& node = nodes_[output.node];
    return node.op == op && !node.fault ? &node : nullptr;
  }

  /// The LoopCond of the Switch that gives this value to a loop's body, or `kNoNode`.
  NodeId condition_of(Output value) const {
    const Node* gate = value.index == 1 ? sound(value, "Switch") : nullptr;
    const bool is_plain = gate && gate->controls.empty() && sound(gate->inputs[1], "LoopCond");
    return is_plain ? gate->inputs[1].node : kNoNode;
  }

  const Tensor* integer(Output output) const {
    const Node* constant = sound(output, "Const");
    if (constant == nullptr || !constant->controls.empty()) return nullptr;
    const auto& value = constant->attr<Tensor>("value");
    return value.rank() == 0 && kIndex.contains(value.dtype()) ? &value : nullptr;
  }

  const std::vector<Node>& nodes_;
};

}  // namespace

void share_counters(Body& body) {
  std::map<Counting, std::vector<Counter>> alike;
  const CounterFinder finder(body);
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    if (const std::optional<Counter> found = finder.at(id))
      alike[found->counting].push_back(*found);
  }
  std::vector<NodeId> stand_ins(body.nodes.size());
  std::iota(stand_ins.begin(), stand_ins.end(), 0);
  // The earliest nodes stand for the rest, which keeps the body in dependency order.
  for (const auto& [counting, counters] : alike) {
    const NodeId first_gate = std::ranges::min_element(counters, {}, &Counter::gate)->gate;
    for (const Counter& counter : counters) {
      stand_ins[counter.merge] = counters[0].merge;
      stand_ins[counter.gate] = first_gate;
    }
  }
  for (Node& node : body.nodes) {
    for (Output& input : node.inputs) input.node = stand_ins[input.node];
    for (NodeId& control : node.controls) control = stand_ins[control];
  }
}

}  // namespace tenon::core
