#include "ops/emit/graph_builder.h"

#include <algorithm>
#include <cctype>
#include <unordered_set>
#include <utility>

#include "base/text.h"
#include "graph/custom_gradient.h"
#include "graph/inference.h"
#include "graph/node_types.h"
#include "ops/registry.h"
#include "ops/state/trainable.h"
#include "ops/state/variable.h"
#include "ops/vjp.h"
#include "tensor/shapes.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

thread_local GraphBuilder* this_threads_trace = nullptr;

/// TensorFlow refuses a graph with any other name.
void check_name(const std::string& name) {
  const auto may_start = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.'; };
  const auto may_follow = [&](char c) { return may_start(c) || c == '_' || c == '-' || c == '/'; };
  require(!name.empty() && may_start(name[0]) && std::all_of(name.begin(), name.end(), may_follow),
          "'{}' cannot name a node: start with a letter or a digit, and go on with those and _.-/",
          name);
}

[[noreturn]] void refuse_op(const std::string& op) {
  std::vector<std::string> names;
  for (const Op* known : builtin_ops().all()) {
    if (!known->is_internal()) names.emplace_back(known->name());
  }
  fail(Code::kNotFound, "there is no op named '{}'{}", op, suggest(op, names));
}

/// The dtypes of a node whose op is a function's name. Empty for any other unknown op.
std::vector<Fact> direct_call_facts(const Node& node, const FunctionLibrary& library) {
  std::vector<Fact> facts;
  const auto function = library.find(node.op);
  if (function == library.end()) return facts;
  for (const ArgSchema& result : function->second->signature().outputs) {
    const AttrValue* bound = node.attrs.find(result.type_attr);
    facts.push_back(
        {bound != nullptr && bound->holds<DType>() ? bound->get<DType>() : result.dtype});
  }
  return facts;
}

void add_recorded_shapes(const Node& node, std::vector<Fact>& facts) {
  const AttrValue* recorded = node.attrs.find("_output_shapes");
  if (recorded == nullptr || !recorded->holds<std::vector<Shape>>()) return;
  const auto& shapes = recorded->get<std::vector<Shape>>();
  if (node.def == nullptr && facts.empty()) facts.resize(shapes.size());
  for (size_t i = 0; i < std::min(facts.size(), shapes.size()); ++i) {
    if (!compatible(facts[i].shape, shapes[i])) continue;
    facts[i].shape = merge(facts[i].shape, shapes[i], "the shapes");
  }
}

/// The shapes that a call, branch or loop states for its outputs, or null.
const AttrValue* stated_shapes(const Node& node, const FunctionLibrary& library) {
  if (node.op.ends_with("PartitionedCall")) {
    const auto callee = library.find(node.attr<FunctionAttr>("f").name);
    return callee != library.end() ? callee->second->attrs().find(kResultShapes) : nullptr;
  }
  const bool is_flow =
      node.op.ends_with("If") || node.op.ends_with("Case") || node.op.ends_with("While");
  return is_flow ? node.attrs.find("output_shapes") : nullptr;
}

/// Adds the shapes that are recorded on a function or its argument, which shape rules cannot see.
void add_function_facts(const Node& node, std::span<const Fact* const> inputs,
                        const FunctionLibrary& library, std::vector<Fact>& facts) {
  if (const AttrValue* held = node.op == "_Arg" ? node.attrs.find(kHandleShapes) : nullptr) {
    const auto& shapes = held->get<std::vector<Shape>>();
    if (!shapes.empty()) facts[0].held_shape = shapes[0];
  }
  const AttrValue* stated = stated_shapes(node, library);
  if (stated == nullptr || !stated->holds<std::vector<Shape>>()) return;
  const auto& shapes = stated->get<std::vector<Shape>>();
  for (size_t i = 0; i < std::min(facts.size(), shapes.size()); ++i) {
    facts[i].shape = shapes[i];
    if (node.op.ends_with("While")) facts[i].held_shape = inputs[i]->held_shape;
  }
}

}  // namespace

GraphBuilder::Diversion::Diversion(GraphBuilder* trace)
    : previous_(std::exchange(this_threads_trace, trace)) {}

GraphBuilder::Diversion::~Diversion() { this_threads_trace = previous_; }

GraphBuilder* GraphBuilder::open_trace() { return this_threads_trace; }

GraphBuilder& GraphBuilder::active() {
  return is_traceable && this_threads_trace != nullptr ? *this_threads_trace : *this;
}

GraphBuilder& GraphBuilder::owner(const Value& value) {
  require(value.is_valid(), "the value is empty: it belongs to no graph");
  return *value.builder_;
}

Value GraphBuilder::make_value(std::shared_ptr<GraphBuilder> builder, Output output) {
  Value value;
  value.builder_ = std::move(builder);
  value.node_ = output.node;
  value.index_ = output.index;
  return value;
}

Value GraphBuilder::value(Output output) { return make_value(shared_from_this(), output); }

void GraphBuilder::refuse_foreign(const Value& value) {
  owner(value).require_usable();
  fail("the value '{}' belongs to {}", value.name(),
       owner(value).is_eager() ? "an eager context, and cannot be used here" : "another graph");
}

Output GraphBuilder::output(const Value& value) const {
  if (&owner(value) != this) refuse_foreign(value);
  if (is_eager()) fail("this needs a value of a graph, but '{}' is eager", value.name());
  return place_of(value);
}

Output GraphBuilder::output(const Value& value) {
  return &owner(value) == this ? std::as_const(*this).output(value) : adopt(value);
}

std::vector<Value> GraphBuilder::on_tape(const std::vector<Value>& /*results*/, TapeWork /*work*/) {
  fail(Code::kInternal, "a graph has no tape");
}

bool GraphBuilder::varies_with(const Value& value, const Value& source) {
  if (&owner(source) != this) return false;
  const Output wanted = output(handle_behind(output(source)).value_or(source));
  const std::string key = is_variable(producer(wanted)) ? variable_key(producer(wanted)) : "";
  std::unordered_set<NodeId> seen;
  for (std::vector<Output> pending{output(value)}; !pending.empty();) {
    const Output next = pending.back();
    pending.pop_back();
    const Node& node = producer(next);
    if (next == wanted || (is_variable(node) && variable_key(node) == key)) return true;
    const bool is_stopped = node.def != nullptr && node.def->vjp == vjp_zero;
    if (is_stopped && gradient_override(node) == nullptr) continue;
    if ((kInteger | DType::kBool).contains(fact(next).dtype) || !seen.insert(next.node).second)
      continue;
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  return false;
}

std::optional<Value> GraphBuilder::handle_behind(Output output) {
  const Node& node = producer(output);
  if (is_variable(node)) return value(output);
  if (node.op != "ReadVariableOp" || node.inputs.size() != 1) return std::nullopt;
  return value(node.inputs[0]);
}

const Fact& GraphBuilder::fact(Output output) {
  if (output.node >= std::ssize(facts_) || !facts_[output.node]) infer_ancestors(output.node);
  return known_fact(output);
}

void GraphBuilder::refine(Output output, const Shape& shape, const Shape& held_shape) {
  Fact refined = fact(output);
  refined.shape = merge(refined.shape, shape, "the known shape and the new one");
  refined.held_shape = merge(refined.held_shape, held_shape, "the known shape and the new one");
  std::vector<Fact>& facts = *facts_[output.node];
  if (output.index >= std::ssize(facts)) facts.resize(output.index + 1);
  facts[output.index] = std::move(refined);
}

const Fact& GraphBuilder::known_fact(Output output) const {
  static const Fact nothing_known;
  const auto& facts = facts_[output.node];
  return facts && output.index >= 0 && output.index < std::ssize(*facts) ? (*facts)[output.index]
                                                                         : nothing_known;
}

std::vector<Fact> GraphBuilder::infer(Node& node) {
  std::vector<const Fact*> inputs;
  std::vector<DType> dtypes;
  for (const Output input : node.inputs) {
    inputs.push_back(&known_fact(input));
    dtypes.push_back(inputs.back()->dtype);
  }
  resolve_types(node, dtypes);
  // Any tensor of the declared shape may be fed, so the default's shape and value do not count.
  if (node.op == "PlaceholderWithDefault")
    return {{node.attr<DType>("dtype"), declared_shape(node)}};
  std::vector<Fact> facts = infer_node(node, inputs);
  add_function_facts(node, inputs, graph_->functions, facts);
  return facts;
}

void GraphBuilder::infer_ancestors(NodeId id) {
  facts_.resize(graph_->size());
  // A node gets an empty list of facts when it is first reached, so the walk stops at a cycle.
  std::vector<std::pair<NodeId, size_t>> path{{id, 0}};
  facts_[id].emplace();
  while (!path.empty()) {
    const NodeId current = path.back().first;
    const Node& node = (*graph_)[current];
    if (const size_t next = path.back().second++; next < node.inputs.size()) {
      const NodeId producer = node.inputs[next].node;
      if (facts_[producer]) continue;
      facts_[producer].emplace();
      path.emplace_back(producer, 0);
      continue;
    }
    path.pop_back();
    infer_existing(current);
    if (uses_recorded_shapes) add_recorded_shapes(node, *facts_[current]);
  }
}

void GraphBuilder::infer_existing(NodeId id) {
  const Node& node = (*graph_)[id];
  if (node.def == nullptr) facts_[id] = direct_call_facts(node, graph_->functions);
  if (node.def == nullptr || node.fault) return;
  try {
    for (const Port& port : output_ports(node)) facts_[id]->push_back({port.dtype});
    // Holding a large constant's value here would keep it raw beside its packed form.
    if (const std::shared_ptr<Weight> weight = constant_weight(node)) {
      facts_[id]->front().shape = weight->shape();
      return;
    }
    Node resolved = node;
    facts_[id] = infer(resolved);
  } catch (const Error&) {
    return;  // A run that needs the node reports what is wrong with it.
  }
}

std::vector<Value> GraphBuilder::add(Node node) {
  if (node.def == nullptr) refuse_op(node.op);
  std::vector<Fact> outputs;
  try {
    for (const Output input : node.inputs) {
      if (input.index == kEffect)
        fail("'{}' is an effect, not a tensor", (*graph_)[input.node].name);
      fact(input);
    }
    outputs = infer(node);
  } catch (const Error&) {
    std::vector<std::string> inputs;
    for (const Output input : node.inputs) {
      inputs.push_back(describe(fact(input).dtype, fact(input).shape));
    }
    throw current_error(inputs.empty() ? node.op
                                       : fmt::format("{} of {}", node.op, join(inputs, ", ")));
  }

  if (node.name.empty()) node.name = unused_name(node.op.substr(node.def->is_internal() ? 1 : 0));
  check_name(node.name);
  const auto count = static_cast<int32_t>(outputs.size());
  const NodeId id = add_known(std::move(node), std::move(outputs));
  std::vector<Value> values;
  for (int32_t index = 0; index < count; ++index) values.push_back(value({id, index}));
  if (values.empty()) values.push_back(value({id, kEffect}));
  return values;
}

NodeId GraphBuilder::add_known(Node node, std::vector<Fact> outputs) {
  const NodeId id = graph_->add(std::move(node));
  facts_.resize(graph_->size());
  facts_[id] = std::move(outputs);
  return id;
}

std::vector<Value> GraphBuilder::apply(Node node, std::span<const Value> inputs,
                                       std::span<const Value> controls,
                                       const FunctionLibrary& callees) {
  for (const Value& input : inputs) node.inputs.push_back(output(input));
  for (const Value& control : controls) node.controls.push_back(output(control).node);
  for (const auto& [name, function] : callees) add_function(*graph_, function, {});
  return add(std::move(node));
}

Value GraphBuilder::add_variable(const std::string& name, const Value& first, bool is_trainable) {
  const Output source = output(first);
  Node node =
      make_node("VarHandleOp", {},
                {{"dtype", first.dtype()}, {"shape", first.shape()}, {"shared_name", name}});
  node.name = name;
  if (!is_trainable) mark_not_trainable(node);
  const Output handle = output(add(std::move(node))[0]);
  Node initializer = make_node("AssignVariableOp", {handle, source});
  initializer.name = unused_name(name + "/Assign");
  graph_->initializers.push_back(output(add(std::move(initializer))[0]).node);
  return add_read(handle);
}

void GraphBuilder::extend(NodeId id, Node extended, std::span<const Fact> added) {
  for (const Output input : extended.inputs) fact(input);
  fact({id, 0});
  std::vector<Fact> facts = *facts_[id];
  facts.insert(facts.end(), added.begin(), added.end());
  outgrown_facts_.push_back(std::exchange(*facts_[id], std::move(facts)));
  Node& node = graph_->edit(id);
  // The C API hands out pointers to the op's name.
  if (node.op != extended.op) node.op = std::move(extended.op);
  node.def = extended.def;
  node.inputs = std::move(extended.inputs);
  node.attrs = std::move(extended.attrs);
}

Value GraphBuilder::add_read(Output handle) {
  const Node& variable = producer(handle);
  Node node = make_node("ReadVariableOp", {handle}, {{"dtype", variable.attr_value("dtype")}});
  node.name = unused_name(variable.name + "/Read");
  return add(std::move(node))[0];
}

Value GraphBuilder::constant(Tensor tensor, std::string name) {
  require(tensor.is_valid(), "a constant needs a tensor");
  const DType dtype = tensor.dtype();
  Node node = make_node("Const", {}, {{"dtype", dtype}, {"value", std::move(tensor)}});
  node.name = std::move(name);
  return apply(std::move(node), {}, {}, {})[0];
}

std::string GraphBuilder::unused_name(const std::string& wanted) {
  const std::string stem = name_prefix + wanted;
  std::string name = stem;
  while (graph_->find(name) != kNoNode) name = fmt::format("{}_{}", stem, ++name_counts_[stem]);
  return name;
}

}  // namespace tenon::core
