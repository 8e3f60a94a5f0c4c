#include "transforms/merge.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "graph/copy.h"
#include "graph/versions.h"
#include "ops/registry.h"
#include "tensor/tensors.h"
#include "transforms/infer_shapes.h"
#include "transforms/merge_init.h"
#include "transforms/merge_names.h"
#include "transforms/node_kinds.h"

namespace tenon::core {
namespace {

/// A spec's names, looked up in its graph.
struct Ends {
  std::vector<Output> inputs;
  std::vector<Output> outputs;
  NodeId init_op = kNoNode;
};

Ends find_ends(const GraphSpec& spec) {
  const Graph& graph = *spec.graph;
  Ends ends;
  for (const std::string& name : spec.inputs) {
    ends.inputs.push_back(graph.output_named(name));
  }
  for (const std::string& name : spec.outputs) ends.outputs.push_back(graph.output_named(name));
  if (!spec.init_op.empty()) ends.init_op = graph.node_named(spec.init_op);
  return ends;
}

/// Copies graphs into one, one after another.
class Merger {
 public:
  explicit Merger(std::span<const GraphSpec> specs) : specs_(specs) {
    require(!specs.empty(), "there are no graphs to merge");
    // TensorFlow refuses a retired op in a graph that claims to be newer, but no op for being too
    // new, so the oldest version serves all.
    Versions& versions = graph_.versions = specs.front().graph->versions;
    for (const GraphSpec& spec : specs) {
      versions.producer = std::min(versions.producer, spec.graph->versions.producer);
      versions.min_consumer = std::max(versions.min_consumer, spec.graph->versions.min_consumer);
    }
  }

  MergedGraph concatenate() && {
    for (; position_ < specs_.size(); ++position_) {
      add(ends(), {});
      list(spec().inputs, result_.input_names.back(), result_.inputs);
      list(spec().outputs, result_.output_names.back(), result_.outputs);
    }
    return finish();
  }

  MergedGraph share() && {
    std::vector<Output> shared;
    for (; position_ < specs_.size(); ++position_) {
      const Ends own = ends();
      add(own, shared);
      list(spec().outputs, result_.output_names.back(), result_.outputs);
      if (position_ > 0) continue;
      list(spec().inputs, result_.input_names.back(), result_.inputs);
      for (const Output input : own.inputs) shared.push_back(place_of(input));
    }
    return finish();
  }

  MergedGraph chain() && {
    std::vector<Output> sources;
    std::vector<JointEnd> offered;
    for (; position_ < specs_.size(); ++position_) {
      const Ends own = ends();
      const std::vector<ShapedFeed> feeds = accept(own, offered);
      sources = add(own, sources);
      if (position_ == 0) list(spec().inputs, result_.input_names.back(), result_.inputs);
      if (position_ + 1 < specs_.size()) offered = offer(own, feeds);
    }
    list(specs_.back().outputs, result_.output_names.back(), result_.outputs);
    return finish();
  }

 private:
  const GraphSpec& spec() const { return specs_[position_]; }
  const Graph& source() const { return *spec().graph; }
  std::string described() const { return describe_graph(position_, spec().name); }
  std::string label(const std::string& tensor) const {
    return fmt::format("'{}' of {}", tensor, described());
  }

  Ends ends() const try { return find_ends(spec()); } catch (const Error&) {
    throw current_error(described());
  }

  static void list(std::span<const std::string> names, const NameMap& renamed,
                   std::vector<std::string>& merged) {
    for (const std::string& name : names) merged.push_back(renamed.at(name));
  }

  /// Checks what the graph before offers, and gives all that is then known of the inputs.
  std::vector<ShapedFeed> accept(const Ends& ends, std::span<const JointEnd> offered) const {
    if (position_ > 0 && offered.size() != ends.inputs.size()) {
      const GraphSpec& before = specs_[position_ - 1];
      const auto listed = [](const auto& names) {
        return names.empty() ? "none" : quoted_list(names);
      };
      fail("the outputs of {} are {}, but the inputs of {} are {}; there must be as many of each",
           describe_graph(position_ - 1, before.name), listed(before.outputs), described(),
           listed(spec().inputs));
    }
    std::vector<ShapedFeed> feeds;
    for (size_t i = 0; i < ends.inputs.size(); ++i) {
      const Output input = ends.inputs[i];
      Shape shape = declared_shape(source()[input.node]);
      if (position_ > 0) {
        check_joint(offered[i], {label(spec().inputs[i]), source().dtype_of(input), shape});
        shape = merge(shape, offered[i].shape, "the shapes");
      }
      feeds.push_back({input, std::move(shape)});
    }
    return feeds;
  }

  std::vector<JointEnd> offer(const Ends& ends, std::span<const ShapedFeed> feeds) const try {
    const std::vector<Fact> facts = infer_shapes(source(), feeds, ends.outputs);
    std::vector<JointEnd> offered;
    for (size_t i = 0; i < facts.size(); ++i) {
      offered.push_back({label(spec().outputs[i]), facts[i].dtype, facts[i].shape});
    }
    return offered;
  } catch (const Error&) {
    throw current_error(described());
  }

  /// Copies the current graph, and gives its outputs. `sources` is empty, or feeds its inputs.
  std::vector<Output> add(const Ends& ends, std::span<const Output> sources) try {
    first_ = graph_.size();
    fed_.clear();
    for (size_t i = 0; i < sources.size(); ++i) {
      const auto [node, index] = ends.inputs[i];
      const Output fed_by = fed_.emplace(std::pair(node, index), sources[i]).first->second;
      require(fed_by == sources[i], "'{}' is fed twice", spec().inputs[i]);
    }
    const std::string scope = merged_scope(position_);
    const NameMap functions = library_.add(source().functions, scope);
    for (NodeId id = 0; id < source().size(); ++id) {
      Node node = copy_of(id, scope + "/");
      rename_callees(node, functions);
      move_into_scope(node, scope);
      graph_.add(std::move(node));
    }

    for (const NodeId id : source().initializers) graph_.initializers.push_back(first_ + id);
    init_.add_part(source(), first_, ends.init_op);
    if (position_ == 0) {
      for (const Output input : ends.inputs) init_.note_input(place_of(input).node);
    }
    result_.input_names.push_back(name_map(spec().inputs, ends.inputs));
    result_.output_names.push_back(name_map(spec().outputs, ends.outputs));
    std::vector<Output> outputs;
    for (const Output output : ends.outputs) outputs.push_back(place_of(output));
    return outputs;
  } catch (const Error&) {
    throw current_error(described());
  }

  Output place_of(Output output) const {
    const auto fed = fed_.find({output.node, output.index});
    if (fed != fed_.end() && !is_input(source()[output.node])) return fed->second;
    return {first_ + output.node, output.index};
  }

  Node copy_of(NodeId id, const std::string& frame_prefix) const {
    Node node = source()[id];
    relocate(node, [&](Output old) { return place_of(old); }, frame_prefix);
    if (!is_input(node)) return node;

    const auto become = [&](const char* op) { node.def = builtin_ops().find(node.op = op); };
    if (const auto fed = fed_.find({id, 0}); fed != fed_.end()) {
      // The node stays, since others may wait for it or be placed beside it.
      node.attrs = {{"T", node.attr_value("dtype")}};
      node.inputs = {fed->second};
      become("Identity");
    } else if (node.op == "Placeholder" && declared_shape(node) == Shape::scalar() &&
               !has_scalar_placeholders(graph_.versions)) {
      become("PlaceholderV2");
    }
    return node;
  }

  NameMap name_map(std::span<const std::string> names, std::span<const Output> tensors) const {
    NameMap renamed;
    for (size_t i = 0; i < names.size(); ++i) {
      renamed.emplace(names[i], graph_.name_of(place_of(tensors[i])));
    }
    return renamed;
  }

  MergedGraph finish() {
    result_.init_op = graph_[std::move(init_).finish()].name;
    graph_.functions = std::move(library_).take();
    result_.graph = std::make_shared<Graph>(std::move(graph_));
    return std::move(result_);
  }

  std::span<const GraphSpec> specs_;
  Graph graph_;
  LibraryMerger library_;
  MergedInit init_{graph_};
  MergedGraph result_;
  // Of the current graph: its position, where its nodes start, and what feeds its tensors.
  size_t position_ = 0;
  NodeId first_ = 0;
  std::map<std::pair<NodeId, int32_t>, Output> fed_;
};

}  // namespace

MergedGraph concatenate_graphs(std::span<const GraphSpec> specs) {
  return Merger(specs).concatenate();
}

MergedGraph concatenate_on_shared_inputs(std::span<const GraphSpec> specs) {
  return Merger(specs).share();
}

MergedGraph chain_graphs(std::span<const GraphSpec> specs) { return Merger(specs).chain(); }

std::string merged_scope(size_t position) { return fmt::format("graph_{}", position); }

std::string describe_graph(size_t position, std::string_view name) {
  return fmt::format("graph {}{}", position, name.empty() ? "" : fmt::format(" ('{}')", name));
}

bool can_join(const JointEnd& output, const JointEnd& input) {
  const bool is_typed = output.dtype != DType::kInvalid && input.dtype != DType::kInvalid;
  return (!is_typed || output.dtype == input.dtype) && compatible(output.shape, input.shape);
}

void check_joint(const JointEnd& output, const JointEnd& input) {
  if (can_join(output, input)) return;
  fail("the output {} is {}, but the input {} must be {}", output.label,
       describe(output.dtype, output.shape), input.label, describe(input.dtype, input.shape));
}

}  // namespace tenon::core
