#include "transforms/body_builder.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "graph/inference.h"
#include "graph/node_types.h"
#include "transforms/partial_sizes.h"
#include "transforms/prune.h"

namespace tenon::core {

NodeId BodyBuilder::add(Node node) {
  Entry entry{std::move(node)};
  if (entry.node.def != nullptr && !entry.node.fault) {
    try {
      infer(entry);
    } catch (const Error& error) {
      set_fault(entry.node, error);
    }
  }
  // A few bytes of a file can ask for a million outputs, and each costs about as much as a node.
  further_outputs_ += std::max<int64_t>(std::ssize(entry.outputs) - 1, 0);
  if (!is_within(Limit::kGraphNodes, further_outputs_)) {
    refuse_over(Limit::kGraphNodes, "the graph's nodes have too many outputs");
  }
  const std::vector<Output>& inputs = entry.node.inputs;
  entry.is_weight =
      can_be_weight(entry.node) && entry.node.controls.empty() &&
      std::all_of(inputs.begin(), inputs.end(), [&](Output input) { return is_weight(input); });
  entries_.push_back(std::move(entry));
  return size() - 1;
}

void BodyBuilder::infer(Entry& entry) const {
  std::vector<const Fact*> facts;
  std::vector<DType> dtypes;
  facts.reserve(entry.node.inputs.size());
  dtypes.reserve(entry.node.inputs.size());
  for (const Output input : entry.node.inputs) {
    const Node* producer = input.node == kNoNode ? nullptr : &node(input.node);
    if (producer != nullptr && producer->def != nullptr && !producer->fault &&
        input.index >= output_count(input.node)) {
      fail("it reads output {} of {}, which has no such output", input.index, describe(*producer));
    }
    facts.push_back(&fact(input));
    dtypes.push_back(facts.back()->dtype);
  }
  resolve_types(entry.node, dtypes);
  try {
    std::vector<Fact> outputs = infer_node(entry.node, facts);
    std::vector<Tensor> partial_inputs;
    partial_inputs.reserve(facts.size());
    for (const Output input : entry.node.inputs) {
      const bool is_partial = input.node != kNoNode && !entries_[input.node].partial_sizes.empty();
      partial_inputs.push_back(is_partial ? entries_[input.node].partial_sizes[input.index]
                                          : Tensor());
    }
    entry.partial_sizes = follow_sizes(entry.node, facts, partial_inputs, outputs);
    entry.outputs = std::move(outputs);
  } catch (const Error&) {
    // The node may be in a branch that is not taken. If it runs, it raises the error itself.
    for (const Port& port : output_ports(entry.node)) entry.outputs.push_back({port.dtype});
  }
}

const Fact& BodyBuilder::fact(Output output) const {
  static const Fact nothing_known;
  if (output.node == kNoNode || output.index >= output_count(output.node)) return nothing_known;
  return entries_[output.node].outputs[output.index];
}

Body BodyBuilder::finish(std::vector<Output> results, std::vector<NodeId> effects) && {
  Body body{.results = std::move(results), .effects = std::move(effects)};
  body.nodes.reserve(entries_.size());
  for (; !entries_.empty(); entries_.pop_front()) {
    body.nodes.push_back(std::move(entries_.front().node));
  }
  return prune(std::move(body));
}

bool can_be_weight(const Node& node) {
  return node.def != nullptr && !node.fault && node.def->effect == Effect::kPure &&
         node.def->run != nullptr && !node.def->signature().outputs.empty();
}

}  // namespace tenon::core
