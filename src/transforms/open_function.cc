#include "transforms/open_function.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/limits.h"
#include "ops/flow/control.h"
#include "ops/registry.h"
#include "ops/vjp_tools.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/splice.h"

namespace tenon::core {
namespace {

// Against the limit, a copied node counts as itself and the nodes of its derivative.
constexpr int64_t kNodesPerCopy = 4;
// A larger constant is handed to the backward function, so that files do not hold it twice.
constexpr int64_t kLargestRepeatedConstant = 64;

std::vector<Output> outputs_of(const GraphBuilder& builder, const std::vector<Value>& values) {
  std::vector<Output> outputs;
  outputs.reserve(values.size());
  for (const Value& value : values) outputs.push_back(builder.output(value));
  return outputs;
}

std::vector<CutFeed> feeds_for(GraphBuilder& builder, const std::vector<Output>& tensors) {
  std::vector<CutFeed> feeds;
  feeds.reserve(tensors.size());
  for (const Output tensor : tensors) feeds.push_back({tensor, builder.fact(tensor).dtype});
  return feeds;
}

/// Whether the node gives only the size of its input, which is cheaper to save than the input.
bool measures(const Node& node) {
  return node.op == "Shape" || node.op == "Size" || node.op == "Rank" ||
         node.op == "TensorListLength";
}

bool is_small_constant(const Fact& fact) {
  return fact.value.is_valid() && fact.value.size() <= kLargestRepeatedConstant;
}

}  // namespace

bool Draft::relies_on_value(const Fact& argument) {
  return kIndex.contains(argument.dtype) && is_small_constant(argument);
}

Value Draft::add_argument(const Fact& fact) {
  const std::string name = builder_->unused_name("argument");
  if (relies_on_value(fact)) {
    return arguments.emplace_back(builder_->constant(fact.value, name));
  }
  Node node = make_node("Placeholder", {}, {{"dtype", fact.dtype}});
  node.name = name;
  const Value argument = builder_->add(std::move(node))[0];
  builder_->refine(builder_->output(argument), fact.shape, fact.held_shape);
  return arguments.emplace_back(argument);
}

std::vector<Value> Draft::add_body(Body body, const std::vector<Value>& inputs) {
  const Spliced added = append_body(*builder_, std::move(body), outputs_of(*builder_, inputs));
  effects_.insert(effects_.end(), added.effects.begin(), added.effects.end());
  std::vector<Value> values;
  values.reserve(added.results.size());
  for (const Output result : added.results) values.push_back(builder_->value(result));
  return values;
}

Body Draft::finish() const {
  const std::vector<CutFeed> feeds = feeds_for(*builder_, outputs_of(*builder_, arguments));
  Body body = cut(builder_->graph(), feeds, outputs_of(*builder_, results), effects_);
  std::vector<bool> is_read(feeds.size());
  for (const Node& node : body.nodes) {
    if (node.op == "_Arg") is_read[node.attr<int64_t>("index")] = true;
  }
  for (int64_t i = 0; i < std::ssize(feeds); ++i) {
    if (!is_read[i]) append(body, make_argument(i, feeds[i].dtype));
  }
  return body;
}

Body instantiate(Differentiation& request, const Node& caller, const FunctionAttr& function,
                 size_t argument_count, size_t result_count) {
  const Function& callee = find_function(request.graph.functions, function.name);
  Body body = callee.body();
  require(argument_count == callee.signature().inputs.size() && result_count == body.results.size(),
          "the function '{}' has {} arguments and {} results, not {} and {}", function.name,
          callee.signature().inputs.size(), body.results.size(), argument_count, result_count);
  for (NodeId id = 0; id < std::ssize(body.nodes); ++id) {
    bind_attrs(body.nodes[id], function.attrs);
    if (caller.def == nullptr && runs_in_direct_call(body.nodes[id])) body.effects.push_back(id);
  }
  body = inline_calls(prune(std::move(body)), request.graph.functions, ControlFlow::kKeep);
  request.copied_nodes += body.nodes.size();
  // Conditionals whose branches all hold the next one would otherwise take without end.
  if (!is_within(Limit::kGraphNodes, kNodesPerCopy * static_cast<int64_t>(request.copied_nodes))) {
    refuse_over(Limit::kGraphNodes, "the functions on the way have too many nodes");
  }
  return body;
}

Shape cotangent_shape(const Value& x) {
  return x.dtype() == DType::kResource ? fact_of(x).held_shape : x.shape();
}

Value zero_cotangent(const Value& x, DType dtype) {
  if (dtype == DType::kVariant) return zeros_like(x);
  return emit("Fill", {sizes_of(x), Tensor::zeros({}, dtype)});
}

OpenFunction::OpenFunction(std::string name, Body body, const std::vector<Fact>& arguments)
    : name_(std::move(name)) {
  for (const Fact& argument : arguments) draft.add_argument(argument);
  draft.results = draft.add_body(std::move(body), draft.arguments);
  forward_count_ = draft.builder().graph().size();
}

std::vector<Value> OpenFunction::differentiate(Differentiation& request, const Positions& seeded,
                                               const std::vector<DType>& dtypes,
                                               const Positions& wanted) {
  if (std::ranges::count(request.entered, name_) > 0) {
    fail(Code::kUnimplemented, "the function '{}' recurses, so has no gradient", name_);
  }
  // Calls are inlined, so they add nothing to the depth.
  check_depth(Limit::kNesting, std::ssize(request.entered) + 1, "conditionals and loops");
  std::vector<Value> ys;
  for (size_t i = 0; i < seeded.size(); ++i) {
    const Shape shape = cotangent_shape(ys.emplace_back(draft.results[seeded[i]]));
    seeds_.push_back(
        emit_all(draft.builder(), "Placeholder", {}, {{"dtype", dtypes[i]}, {"shape", shape}})[0]);
  }
  std::vector<Value> xs;
  for (const int32_t argument : wanted) xs.push_back(draft.arguments[argument]);
  request.entered.push_back(name_);
  std::vector<Value> gradients = pull_back(request, ys, xs, seeds_);
  request.entered.pop_back();
  return gradients;
}

/// The tensors of the forward function that the derivative reads, and the sizes of such tensors.
std::vector<Output> OpenFunction::find_border(const std::vector<Output>& gradients) const {
  const Graph& graph = draft.builder().graph();
  std::vector<Output> border;
  std::set<Key> seen;
  for (std::vector<Output> pending = gradients; !pending.empty();) {
    const Output output = pending.back();
    pending.pop_back();
    if (!seen.emplace(output.node, output.index).second) continue;
    const Node& node = graph[output.node];
    if (is_forward(output) || (measures(node) && is_forward(node.inputs[0]))) {
      border.push_back(output);
    } else if (flow_of(node) == Flow::kNone) {
      pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    } else {
      fail(Code::kUnimplemented,
           "the function '{}' branches with Switch and Merge, which have no gradient inside a "
           "function; differentiate the results of Model::call, which inlines it",
           name_);
    }
  }
  return border;
}

Pullback OpenFunction::detach(const std::vector<Value>& gradients) const {
  GraphBuilder& builder = draft.builder();
  const std::vector<Output> results = outputs_of(builder, gradients);
  const std::vector<Output> border = find_border(results);
  std::set<Key> is_read;
  for (const Output output : border) is_read.emplace(output.node, output.index);

  Pullback pullback;
  std::vector<Output> fed = outputs_of(builder, seeds_);
  std::vector<Output> constants;
  std::map<std::tuple<std::string_view, Key, DType>, Value> measured;
  for (const Output output : border) {
    if (is_small_constant(builder.fact(output))) {
      constants.push_back(output);
      continue;
    }
    Value need = origin(builder.value(output));
    if (!is_forward(output)) {
      const Node& node = builder.graph()[output.node];
      const Output subject = node.inputs[0];
      // If the tensor is saved anyway, the backward function computes its size itself.
      if (is_read.contains({subject.node, subject.index})) continue;
      need = measured.try_emplace({node.op, key(builder.value(subject)), need.dtype()}, need)
                 .first->second;
    }
    fed.push_back(output);
    pullback.needs.push_back(std::move(need));
  }

  const auto argument_count = std::ssize(fed);
  fed.insert(fed.end(), constants.begin(), constants.end());
  pullback.body = cut(builder.graph(), feeds_for(builder, fed), results, {});
  for (Node& node : pullback.body.nodes) {
    if (node.op != "_Arg" || node.attr<int64_t>("index") < argument_count) continue;
    const Tensor& value = builder.fact(fed[node.attr<int64_t>("index")]).value;
    node = make_constant(value);
  }
  return pullback;
}

Value OpenFunction::origin(const Value& value) const {
  GraphBuilder& builder = draft.builder();
  Output output = builder.output(value);
  for (const Node* node = &builder.graph()[output.node]; is_plain_identity(*node);
       node = &builder.graph()[output.node]) {
    output = node->inputs[0];
  }
  return builder.value(output);
}

OpenFunction::Key OpenFunction::key(const Value& value) const {
  const Output output = draft.builder().output(origin(value));
  return {output.node, output.index};
}

std::optional<int32_t> OpenFunction::argument_index(const Value& value) const {
  return find(value, draft.arguments, argument_positions_);
}

std::optional<int32_t> OpenFunction::result_index(const Value& value) const {
  return find(value, draft.results, result_positions_);
}

std::optional<int32_t> OpenFunction::find(const Value& value, const std::vector<Value>& list,
                                          Index& index) const {
  for (; index.count < std::ssize(list); ++index.count) {
    index.positions.emplace(key(list[index.count]), index.count);
  }
  const auto found = index.positions.find(key(value));
  return found == index.positions.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tenon::core
