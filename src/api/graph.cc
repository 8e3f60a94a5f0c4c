#include "tenon/graph.h"

#include <map>
#include <set>

#include "api/handles.h"
#include "base/fail.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "protos/graph_def.h"
#include "transforms/prune.h"
#include "transforms/trace.h"

namespace tenon {
namespace {

/// The builder that takes a new variable or input. A function cannot own one, so for a trace that
/// is the graph around it.
core::GraphBuilder& outside_traces(core::GraphBuilder& builder, const std::string& name) {
  require(!name.empty(), "a name cannot be empty");
  const auto* trace = dynamic_cast<const core::Trace*>(&builder);
  core::GraphBuilder* home = trace != nullptr ? trace->home() : &builder;
  require(home != nullptr, "'{}' must be made in a graph that outlasts the traced function", name);
  return *home;
}

/// A variable's first value, moved into `builder` if it was computed in a trace.
Value first_value(core::GraphBuilder& builder, const std::string& name, const Operand& initial) {
  const OperandParts given(initial);
  const bool is_plain_float = given.is_untyped && given.dtype() == f64;
  Value first = core::to_value(builder, initial, is_plain_float ? f32 : given.dtype());
  if (auto* trace = dynamic_cast<core::Trace*>(&core::GraphBuilder::owner(first))) {
    try {
      first = trace->lift(first, builder);
    } catch (const Error&) {
      throw current_error(fmt::format("the first value of the variable '{}'", name));
    }
  }
  require(first.shape().is_known(), "the variable '{}' needs a known shape, not {}", name,
          first.shape());
  return first;
}

/// Maps each variable's handle to its first read that is named after it and has no control input.
std::map<core::NodeId, core::NodeId> find_plain_reads(const core::Graph& graph) {
  std::map<core::NodeId, core::NodeId> reads;
  for (core::NodeId id = 0; id < graph.size(); ++id) {
    const core::Node& node = graph[id];
    if (node.op != "ReadVariableOp" || node.inputs.size() != 1 || !node.controls.empty()) continue;
    const core::NodeId handle = node.inputs[0].node;
    if (node.name.starts_with(graph[handle].name + "/Read")) reads.emplace(handle, id);
  }
  return reads;
}

}  // namespace

Graph Value::graph() const {
  return Handles::wrap(core::GraphBuilder::owner(*this).shared_from_this());
}

Graph::Graph(std::shared_ptr<core::GraphBuilder> builder) : builder_(std::move(builder)) {}

Graph::Graph() : Graph(Handles::wrap(std::make_shared<core::Graph>())) {
  builder_->graph().versions.producer = core::kGraphDefVersion;
}

std::vector<NodeInfo> Graph::nodes() const {
  std::vector<NodeInfo> nodes;
  nodes.reserve(builder_->graph().size());
  for (const core::Node& node : builder_->graph()) nodes.push_back({node.name, node.op});
  return nodes;
}

Value Graph::value(std::string_view name) const {
  return builder_->value(builder_->graph().output_named(name));
}

std::vector<Value> Graph::variables() const {
  const core::Graph& graph = builder_->graph();
  const std::map<core::NodeId, core::NodeId> reads = find_plain_reads(graph);
  std::vector<Value> variables;
  std::set<std::string> keys;
  for (core::NodeId id = 0; id < graph.size(); ++id) {
    if (!core::is_variable(graph[id]) || !keys.insert(core::variable_key(graph[id])).second)
      continue;
    if (graph[id].op != "VarHandleOp") {
      variables.push_back(builder_->value({id, 0}));
    } else if (const auto read = reads.find(id); read != reads.end()) {
      variables.push_back(builder_->value({read->second, 0}));
    } else {
      variables.push_back(builder_->add_read({id, 0}));
    }
  }
  return variables;
}

Value Graph::input(const std::string& name, DType dtype, const Shape& shape) {
  core::GraphBuilder& builder = outside_traces(*builder_, name);
  require(!builder.is_eager(), "eager code has no inputs: make '{}' a constant", name);
  core::Node node = core::make_node("Placeholder", {}, {{"dtype", dtype}, {"shape", shape}});
  node.name = name;
  return builder.add(std::move(node))[0];
}

Value Graph::constant(const Tensor& tensor) { return builder_->active().constant(tensor.clone()); }

Value Graph::variable(const std::string& name, const Operand& initial,
                      const VariableOptions& options) {
  core::GraphBuilder& builder = outside_traces(*builder_, name);
  const core::GraphBuilder::Diversion untraced(nullptr);
  const Value first = first_value(builder, name, initial);
  if (!builder.is_eager()) {
    const core::Output source = builder.output(first);
    for (const core::Node& node : core::cut(builder.graph(), {}, {&source, 1}, {}).nodes) {
      require(!core::is_placeholder(node), "the variable '{}' cannot start from the input '{}'",
              name, node.name);
    }
  }
  // Code in a trace cannot know which names the outer graph has taken, so it gets a free one.
  const bool is_own = &builder == builder_.get();
  return builder.add_variable(is_own ? name : builder.unused_name(name), first, options.trainable);
}

std::vector<Value> Graph::raw_op(std::string_view op, const std::vector<Operand>& inputs,
                                 const std::vector<Attribute>& attributes) {
  return core::emit_all(builder_->active(), op, inputs, core::to_attrs(op, attributes));
}

void Graph::finalize() { builder_->graph().finalize(); }

bool Graph::is_finalized() const { return builder_->graph().is_finalized(); }

}  // namespace tenon
