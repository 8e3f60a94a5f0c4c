#include "runtime/interpret_call.h"

#include <algorithm>
#include <utility>

#include "ops/flow/control.h"
#include "ops/registry.h"
#include "runtime/calls.h"
#include "runtime/check.h"
#include "transforms/inline.h"
#include "transforms/node_kinds.h"
#include "transforms/prune.h"
#include "transforms/stablehlo/translate.h"

namespace tenon::core {
namespace {

using Values = std::vector<Value>;

std::vector<DType> dtypes_of(std::span<const Value> values) {
  std::vector<DType> dtypes;
  dtypes.reserve(values.size());
  for (const Value& value : values) dtypes.push_back(value.dtype());
  return dtypes;
}

class CallInterpreter {
 public:
  CallInterpreter(EagerBuilder& builder, const FunctionLibrary& library)
      : builder_(builder), library_(library) {}

  std::optional<Values> run(const Node& node, std::span<const Value> inputs) const {
    const Body body = checked_body(node.op, node.attrs, dtypes_of(inputs), library_);
    const Functional kind = functional_kind(node, library_);
    if (kind == Functional::kLoop) return run_loop(node, inputs);
    if (kind == Functional::kBranches) {
      const Call branch = prepare(chosen_branch(node, builder_.read(inputs[0])), inputs.subspan(1));
      return run_call(branch, inputs.subspan(1));
    }
    const std::optional<Body> ops = flatten(body);
    if (!ops) return std::nullopt;
    const NestedCall nested(node.attr<FunctionAttr>("f"));
    return run_body(*ops, inputs);
  }

 private:
  struct Call {
    Node node;
    std::optional<Body> ops;
  };

  /// The body in dependency order, with its calls inlined. Nothing if it needs a plan.
  std::optional<Body> flatten(const Body& body) const {
    Body ops = prune(inline_calls(body, library_, ControlFlow::kKeep));
    check_runnable(ops);
    const auto needs_plan = [](const Node& node) {
      return flow_of(node) != Flow::kNone || needs_translation(node);
    };
    return std::ranges::any_of(ops.nodes, needs_plan) ? std::nullopt
                                                      : std::optional(std::move(ops));
  }

  Call prepare(const FunctionAttr& function, std::span<const Value> arguments) const {
    const std::vector<DType> dtypes = dtypes_of(arguments);
    Node call = make_call(function, dtypes, library_);
    std::optional<Body> ops = flatten(checked_body(call.op, call.attrs, dtypes, library_));
    return {std::move(call), std::move(ops)};
  }

  Values run_call(const Call& call, std::span<const Value> arguments) const {
    const NestedCall nested(call.node.attr<FunctionAttr>("f"));
    return call.ops ? run_body(*call.ops, arguments) : run_node(call.node, arguments);
  }

  Values run_node(const Node& node, std::span<const Value> inputs) const {
    Values outputs = builder_.apply(make_node(node.op, {}, node.attrs), inputs, {}, library_);
    if (GraphBuilder::place_of(outputs[0]).index == kEffect) outputs.clear();
    return outputs;
  }

  Values run_body(const Body& body, std::span<const Value> arguments) const {
    std::vector<Values> outputs;
    const auto gather = [&](const std::vector<Output>& places) {
      Values values;
      for (const Output place : places) {
        require(place.index < std::ssize(outputs[place.node]), "{} has no output {}",
                describe(body.nodes[place.node]), place.index);
        values.push_back(outputs[place.node][place.index]);
      }
      return values;
    };
    for (const Node& node : body.nodes) {
      if (node.op == "_Arg") {
        outputs.push_back({arguments[node.attr<int64_t>("index")]});
      } else if (is_plain_identity(node) || node.op == "NoOp") {
        outputs.push_back(gather(node.inputs));
      } else {
        outputs.push_back(run_node(node, gather(node.inputs)));
      }
    }
    return gather(body.results);
  }

  static const FunctionAttr& chosen_branch(const Node& node, const Tensor& selector) {
    if (node.op.ends_with("If")) {
      return node.attr<FunctionAttr>(is_true(selector) ? "then_branch" : "else_branch");
    }
    const auto& branches = node.attr<std::vector<FunctionAttr>>("branches");
    require(!branches.empty(), "{}: it has no branches", node.op);
    const int32_t index = selector.item<int32_t>();
    return index >= 0 && index < std::ssize(branches) ? branches[index] : branches.back();
  }

  Values run_loop(const Node& node, std::span<const Value> inputs) const {
    const Call body = prepare(node.attr<FunctionAttr>("body"), inputs);
    const Node condition = make_call(node.attr<FunctionAttr>("cond"), dtypes_of(inputs), library_);
    for (Values current(inputs.begin(), inputs.end());; current = run_call(body, current)) {
      // No gradient passes through the condition, so a plan serves.
      std::vector<Tensor> tensors;
      for (const Value& value : current) tensors.push_back(builder_.read(value));
      tensors = builder_.context().run(condition.op, condition.attrs, std::move(tensors), library_);
      require(tensors.size() == 1, "{}: its condition gives {} values, not one", node.op,
              tensors.size());
      if (!is_true(tensors[0])) return current;
    }
  }

  EagerBuilder& builder_;
  const FunctionLibrary& library_;
};

}  // namespace

bool calls_functions(const Node& node) { return functional_kind(node, {}) != Functional::kNone; }

std::optional<Values> interpret_call(EagerBuilder& builder, const Node& node,
                                     std::span<const Value> inputs,
                                     const FunctionLibrary& library) {
  std::optional<Values> results;
  if (calls_functions(node)) {
    run_guarded([&] { results = CallInterpreter(builder, library).run(node, inputs); });
  }
  return results;
}

}  // namespace tenon::core
