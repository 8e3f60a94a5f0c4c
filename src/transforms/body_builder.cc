#include "transforms/body_builder.h"

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "graph/custom_gradient.h"
#include "graph/inference.h"
#include "graph/node_types.h"
#include "transforms/partial_sizes.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

bool tells_the_same(const Fact& a, const Fact& b) {
  return a.dtype == b.dtype && !a.value.is_valid() && !b.value.is_valid() && a.shape == b.shape &&
         a.held_shape == b.held_shape;
}

}  // namespace

BodyBuilder::BodyBuilder(size_t source_size) {
  // Passes add nodes too. Room that is never touched costs no memory.
  nodes_.reserve(source_size + source_size / 2);
  entries_.reserve(nodes_.capacity());
}

BodyBuilder::BodyBuilder(std::vector<Node> nodes) : nodes_(std::move(nodes)) {
  entries_.reserve(nodes_.size());
  for (Node& node : nodes_) analyze(node);
}

NodeId BodyBuilder::add(Node node) {
  if (std::ranges::any_of(node.inputs, is_pending)) with_back_edges_.push_back(size());
  analyze(nodes_.size() < nodes_.capacity() ? nodes_.emplace_back(std::move(node))
                                            : overflow_.emplace_back(std::move(node)));
  return size() - 1;
}

void BodyBuilder::connect_back_edges(TensorMapping place_of) {
  for (const NodeId id : std::exchange(with_back_edges_, {})) {
    core::connect_back_edges(edit(id), place_of);
  }
}

void BodyBuilder::analyze(Node& node) {
  Entry entry;
  std::vector<Fact> outputs;
  if (node.def != nullptr && !node.fault) {
    try {
      outputs = infer(node, entry);
    } catch (const Error& error) {
      set_fault(node, error);
    }
  }
  // A few bytes of a file can ask for a million outputs, and each costs about as much as a node.
  further_outputs_ += std::max<int64_t>(std::ssize(outputs) - 1, 0);
  if (!is_within(Limit::kGraphNodes, further_outputs_)) {
    refuse_over(Limit::kGraphNodes, "the graph's nodes have too many outputs");
  }
  entry.is_weight =
      can_be_weight(node) && node.controls.empty() &&
      std::ranges::all_of(node.inputs, [&](Output input) { return is_weight(input); });
  // Folding a known value into its readers would cut the custom gradient off from them.
  for (Fact& output : outputs) {
    if (!output.value.is_valid() || entry.is_weight) continue;
    if (gradient_override(node) != nullptr) output.value = {};
  }

  entry.output_count = static_cast<int32_t>(outputs.size());
  if (outputs.size() == 1 && !node.inputs.empty() &&
      tells_the_same(outputs[0], fact(node.inputs[0]))) {
    entry.outputs = &fact(node.inputs[0]);
  } else if (!outputs.empty()) {
    entry.outputs = facts_.emplace_back(std::move(outputs)).data();
  }
  entries_.push_back(entry);
}

std::vector<Fact> BodyBuilder::infer(Node& added, Entry& entry) {
  input_facts_.clear();
  input_dtypes_.clear();
  input_sizes_.clear();
  for (const Output input : added.inputs) {
    const Node* producer = has(input) ? &node(input.node) : nullptr;
    if (producer != nullptr && producer->def != nullptr && !producer->fault &&
        input.index >= output_count(input.node)) {
      fail("it reads output {} of {}, which has no such output", input.index, describe(*producer));
    }
    input_facts_.push_back(&fact(input));
    input_dtypes_.push_back(input_facts_.back()->dtype);
    const bool is_partial = producer != nullptr && entries_[input.node].has_partial_sizes;
    input_sizes_.push_back(is_partial ? partial_sizes_.at(input.node)[input.index] : Tensor());
  }
  resolve_types(added, input_dtypes_);
  try {
    std::vector<Fact> outputs = infer_node(added, input_facts_);
    std::vector<Tensor> sizes = follow_sizes(added, input_facts_, input_sizes_, outputs);
    entry.has_partial_sizes = !sizes.empty();
    if (entry.has_partial_sizes) partial_sizes_[size()] = std::move(sizes);
    return outputs;
  } catch (const Error&) {
    // The node may be in a branch that is not taken. If it runs, it raises the error itself.
    std::vector<Fact> outputs;
    for (const Port& port : output_ports(added)) outputs.push_back({port.dtype});
    return outputs;
  }
}

const Fact& BodyBuilder::fact(Output output) const {
  static const Fact nothing_known;
  if (!has(output) || output.index >= output_count(output.node)) return nothing_known;
  return entries_[output.node].outputs[output.index];
}

Body BodyBuilder::finish(std::vector<Output> results, std::vector<NodeId> effects) && {
  facts_.clear();
  entries_ = std::vector<Entry>();
  nodes_.reserve(nodes_.size() + overflow_.size());
  for (; !overflow_.empty(); overflow_.pop_front()) nodes_.push_back(std::move(overflow_.front()));
  return prune({std::move(nodes_), std::move(results), std::move(effects)});
}

bool can_be_weight(const Node& node) {
  return node.def != nullptr && !node.fault && node.def->effect == Effect::kPure &&
         node.def->run != nullptr && !node.def->signature().outputs.empty();
}

}  // namespace tenon::core
