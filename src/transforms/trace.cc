#include "transforms/trace.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "graph/op.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "ops/state/variable.h"
#include "transforms/extension.h"
#include "transforms/extract.h"
#include "transforms/prune.h"

namespace tenon::core {
namespace {

// Enough for any shape, permutation or table of paddings.
constexpr int64_t kMostElementsCopied = 32;
constexpr int kDeepestNesting = 100;

bool is_trace(const GraphBuilder& builder) {
  return dynamic_cast<const Trace*>(&builder) != nullptr;
}

/// The handle, if the value stands for whatever a variable holds and not for one reading of it.
std::optional<Value> live_variable(const Value& value) {
  if (is_trace(GraphBuilder::owner(value)) || value.dtype() == DType::kResource)
    return std::nullopt;
  std::optional<Value> handle = variable_behind(value);
  if (!handle || handle->dtype() != DType::kResource) return std::nullopt;
  return producer_of(value).controls.empty() ? handle : std::nullopt;
}

/// Shapes and axes are copied in, so that a function's shapes can be told from its body alone.
bool is_parameter(const Fact& fact) {
  return kIndex.contains(fact.dtype) && fact.value.is_valid() &&
         fact.value.size() <= kMostElementsCopied;
}

}  // namespace

Trace::Trace(std::string label)
    : GraphBuilder(std::make_shared<Graph>()), label_(std::move(label)) {
  is_traceable = true;
  if (const auto* outer = dynamic_cast<const Trace*>(open_trace())) depth_ = outer->depth_ + 1;
  require(depth_ < kDeepestNesting,
          "traces nest {} deep at {}: a traced function cannot call itself, so use a loop", depth_,
          label_);
}

void Trace::require_usable() const {
  if (!is_finished_) return;
  fail(Code::kFailedPrecondition,
       "a value that was made while tracing {} is used after that has ended; return it instead",
       label_);
}

Value Trace::add_argument(const std::string& name, const Fact& fact) {
  Node node = make_node("Placeholder", {}, {{"dtype", fact.dtype}, {"shape", fact.shape}});
  node.name = unused_name(name.empty() ? "arg" : name);
  Value argument = add(std::move(node))[0];
  arguments_.push_back(output(argument));
  refine(arguments_.back(), fact.shape, fact.held_shape);
  return argument;
}

std::vector<Value> Trace::record(const Callable& callable, const std::vector<Value>& arguments) {
  const Diversion diversion(this);
  std::vector<Value> results;
  std::vector<Value> given;
  try {
    given = callable(arguments);
  } catch (...) {
    is_finished_ = true;
    throw;
  }
  for (const Value& result : given) {
    require(result.is_valid(), "{} gave an empty value", label_);
    const Output source = output(result);
    if (source.index == kEffect) {
      effects_.push_back(source.node);
    } else {
      results.push_back(add(make_node("Identity", {source}))[0]);
    }
  }
  return results;
}

Output Trace::adopt(const Value& outer) {
  if (const std::optional<Value> handle = live_variable(outer)) return read(outer, *handle);
  const Fact& known = fact_of(outer);
  owner(outer).require_usable();
  return output(is_parameter(known) ? constant(known.value) : capture(outer));
}

Value Trace::capture(const Value& outer) {
  require_usable();
  const GraphBuilder& source = owner(outer);
  source.require_usable();
  const Output place = place_of(outer);
  require(place.index != kEffect, "{} cannot wait for '{}', an effect that was made outside it",
          label_, outer.name());
  const Node& producer = producer_of(outer);
  const auto key = outer.dtype() == DType::kResource && is_variable(producer)
                       ? std::tuple(&source, kNoNode, 0, variable_key(producer))
                       : std::tuple(&source, place.node, place.index, std::string());
  if (const auto found = stand_ins_.find(key); found != stand_ins_.end())
    return value(found->second);
  Value inner = add_stand_in(outer);
  stand_ins_.emplace(key, output(inner));
  captured_by_.emplace(output(inner).node, outer);
  captures_.push_back(outer);
  return inner;
}

// A variable's stand-in is a copy of its node, so gradients and optimisers take it for a variable.
Value Trace::add_stand_in(const Value& outer) {
  const Fact& known = fact_of(outer);
  const Node& producer = producer_of(outer);
  const bool is_handle = producer.op == "VarHandleOp";
  Node node = make_node("Placeholder", {}, {{"dtype", known.dtype}, {"shape", known.shape}});
  if (is_handle) node = make_node(producer.op, {}, producer.attrs);
  node.name = unused_name(is_valid_node_name(producer.name) ? producer.name : "capture");
  Value inner = add(std::move(node))[0];
  refine(output(inner), known.shape, known.held_shape);
  if (is_handle) {
    variable_histories_[output(inner).node] = {unknown_handles_.write, unknown_handles_.reads};
  }
  return inner;
}

Output Trace::read(const Value& variable, const Value& handle) {
  const Output inner = output(capture(handle));
  const auto history = variable_histories_.find(inner.node);
  const bool is_followed = history != variable_histories_.end();
  if (is_followed && history->second.current != kNoNode) return {history->second.current, 0};
  const Output result =
      output(add(make_node("ReadVariableOp", {inner}, {{"dtype", variable.dtype()}}))[0]);
  if (is_followed) history->second.current = result.node;
  return result;
}

std::vector<Trace::History*> Trace::histories_of(const Node& node) {
  std::vector<History*> histories;
  for (const Output input : node.inputs) {
    if (fact(input).dtype != DType::kResource) continue;
    if (const auto own = variable_histories_.find(input.node); own != variable_histories_.end()) {
      histories.push_back(&own->second);
      continue;
    }
    histories.push_back(&unknown_handles_);
    for (auto& [handle, history] : variable_histories_) histories.push_back(&history);
  }
  const bool calls = std::ranges::any_of(
      node.attrs, [](const Attr& attr) { return attr.value.kind() == AttrValue::Kind::kFunction; });
  if (histories.empty() || calls) histories.push_back(&world_);
  return histories;
}

std::vector<Value> Trace::add(Node node) {
  require_usable();
  if (node.def == nullptr) return GraphBuilder::add(std::move(node));
  const std::vector<ArgSchema>& args = node.def->signature().inputs;
  require(std::ranges::none_of(args, &ArgSchema::is_ref),
          "{} cannot use {}: a function can change only resource variables", label_, node.op);
  const bool writes = node.def->effect == Effect::kWrite && is_stateful(node, graph().functions);
  if (!writes && node.def->effect != Effect::kRead) return GraphBuilder::add(std::move(node));

  const std::vector<History*> histories = histories_of(node);
  std::vector<NodeId>& awaited = node.controls;
  for (const History* history : histories) {
    if (history->write != kNoNode) awaited.push_back(history->write);
    if (writes) awaited.insert(awaited.end(), history->reads.begin(), history->reads.end());
  }
  std::ranges::sort(awaited);
  awaited.erase(std::unique(awaited.begin(), awaited.end()), awaited.end());

  std::vector<Value> outputs = GraphBuilder::add(std::move(node));
  const NodeId id = output(outputs[0]).node;
  if (writes) effects_.push_back(id);
  for (History* history : histories) {
    if (writes) {
      *history = {id};
    } else {
      history->reads.push_back(id);
    }
  }
  return outputs;
}

std::vector<Value> Trace::apply(Node node, std::span<const Value> inputs,
                                std::span<const Value> controls, const FunctionLibrary& callees) {
  require_usable();
  // A graph has a write wait for the variable's one read. Here the program's order does that.
  std::vector<Value> awaited(controls.begin(), controls.end());
  std::erase_if(awaited, [](const Value& control) { return live_variable(control).has_value(); });
  return GraphBuilder::apply(std::move(node), inputs, awaited, callees);
}

std::shared_ptr<const Function> Trace::finish(std::string name, const std::vector<Value>& results,
                                              const std::vector<Value>& captures) {
  std::vector<Output> parameters = arguments_;
  for (const Value& outer : captures) parameters.push_back(output(capture(outer)));
  std::vector<Output> fetches;
  std::vector<Shape> shapes;
  for (const Value& result : results) {
    fetches.push_back(output(result));
    shapes.push_back(result.shape());
  }
  is_finished_ = true;

  // Fetching the parameters too keeps those that nothing reads.
  std::vector<CutFeed> feeds;
  for (const Output parameter : parameters) {
    feeds.push_back({parameter, fact(parameter).dtype, fact(parameter).shape});
    fetches.push_back(parameter);
  }
  std::ranges::sort(effects_);
  effects_.erase(std::unique(effects_.begin(), effects_.end()), effects_.end());
  Body body = retract_extensions(cut(graph(), feeds, fetches, effects_));
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Node& stand_in = graph()[parameters[i].node];
    if (!is_variable(stand_in)) continue;
    Attrs& attrs = body.nodes[body.results[results.size() + i].node].attrs;
    attrs.set(kHandleDTypes, std::vector{stand_in.attr<DType>("dtype")});
    attrs.set(kHandleShapes, std::vector{fact(parameters[i]).held_shape});
  }
  body.results.resize(results.size());

  return make_function(std::move(name), std::move(body), graph().functions,
                       {.attrs = {{kResultShapes, std::move(shapes)}}});
}

Value Trace::captured_source(Value value) {
  while (const auto* trace = dynamic_cast<const Trace*>(&owner(value))) {
    const auto outer = trace->captured_by_.find(place_of(value).node);
    if (outer == trace->captured_by_.end()) break;
    value = outer->second;
  }
  return value;
}

bool Trace::varies_with(const Value& value, const Value& source) {
  if (&owner(source) == this) return GraphBuilder::varies_with(value, source);
  return std::ranges::any_of(captured_by_, [&](const auto& entry) {
    const auto& [stand_in, outer] = entry;
    return owner(outer).varies_with(outer, source) &&
           GraphBuilder::varies_with(value, this->value({stand_in, 0}));
  });
}

void Trace::check_gradient_stays_inside(const std::vector<Value>& ys,
                                        const std::vector<Value>& xs) {
  // This captures those that are from outside.
  std::vector<Value> results;
  results.reserve(ys.size());
  for (const Value& y : ys) results.push_back(value(output(y)));
  for (const Value& x : xs) {
    const Value handle = variable_behind(x).value_or(x);
    const Value source = &owner(handle) == this ? captured_source(handle) : handle;
    if (&owner(source) == this) continue;
    for (const auto& [stand_in, outer] : captured_by_) {
      const bool is_source = &owner(outer) == &owner(source) && place_of(outer) == place_of(source);
      if (is_source || !kFloating.contains(outer.dtype())) continue;
      const Value inner = value({stand_in, 0});
      const auto uses_it = [&](const Value& y) { return GraphBuilder::varies_with(y, inner); };
      if (!owner(outer).varies_with(outer, source) || std::ranges::none_of(results, uses_it)) {
        continue;
      }
      fail(
          "cannot differentiate by '{}' inside {}: '{}' was computed from it outside. Compute that "
          "inside too, or take the gradient outside",
          x.name(), label_, outer.name());
    }
  }
}

GraphBuilder* Trace::home() const {
  for (std::vector<const Trace*> pending{this}; !pending.empty();) {
    const Trace& trace = *pending.back();
    pending.pop_back();
    for (const Value& outer : trace.captures_) {
      if (!is_trace(owner(outer))) return &owner(outer);
      pending.push_back(static_cast<const Trace*>(&owner(outer)));
    }
  }
  return nullptr;
}

Value Trace::lift(const Value& value, GraphBuilder& target) {
  const Output root = output(value);
  // A trace's nodes come after their inputs, so one pass back finds what is needed.
  std::map<NodeId, std::vector<Value>> copies{{root.node, {}}};
  for (auto entry = copies.rbegin(); entry != copies.rend(); ++entry) {
    for (const Output input : graph()[entry->first].inputs) copies[input.node];
  }
  for (auto& [id, outputs] : copies) {
    const Node& node = graph()[id];
    if (const auto outer = captured_by_.find(id); outer != captured_by_.end()) {
      outputs = {outer->second};
      continue;
    }
    require(!is_placeholder(node), "it depends on '{}', an argument of {}", node.name, label_);
    std::vector<Value> inputs;
    for (const Output input : node.inputs) inputs.push_back(copies[input.node][input.index]);
    outputs = target.apply(make_node(node.op, {}, node.attrs), inputs, {},
                           functions_used({&node, 1}, graph().functions));
  }
  return copies[root.node][root.index];
}

}  // namespace tenon::core
