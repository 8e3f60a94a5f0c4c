// vmap, and the Jacobians that it makes of one pullback.
#include <algorithm>
#include <map>

#include "api/batching/batcher.h"
#include "tenon/gradient.h"
#include "tenon/transforms.h"
#include "transforms/prune.h"
#include "transforms/trace.h"

namespace tenon {
namespace core {
namespace {

using MappedAxes = std::vector<std::optional<int64_t>>;

MappedAxes axis_for_each(const MappedAxes& given, size_t count, std::string_view option,
                         std::string_view what) {
  require(given.size() == 1 || given.size() == count, "{} has {} entries, but there are {} {}",
          option, given.size(), count, what);
  return given.size() == 1 ? MappedAxes(count, given[0]) : given;
}

/// `axis` counted from the start of a value that holds the examples.
int axis_of_examples(const Value& x, int64_t axis, std::string_view what, size_t position) {
  if (axis == 0 && !x.shape().has_rank()) return 0;
  const int rank = known_rank(x, "vmap along any axis but 0");
  require(axis >= -rank && axis < rank, "vmap cannot use axis {} of {} {}, which has {} axes", axis,
          what, position, rank);
  return normalize_axis(axis, rank);
}

/// Where the call goes. An eager value may be copied into a graph, but not the other way round.
GraphBuilder& builder_of_call(const std::vector<Mapped>& inputs) {
  const auto in_graph = std::ranges::find_if(
      inputs, [](const Mapped& input) { return !GraphBuilder::of(input.value).is_eager(); });
  return GraphBuilder::of((in_graph != inputs.end() ? *in_graph : inputs[0]).value);
}

/// The nodes of a graph that depend on `seed`, as a body that gives `results`. Its first argument
/// is the seed, and the others are added to `arguments`.
Body part_after(const Value& seed, const std::vector<Value>& results,
                std::vector<Mapped>& arguments) {
  GraphBuilder& builder = GraphBuilder::owner(seed);
  Body body;
  const NodeId first = builder.output(seed).node;
  std::map<NodeId, NodeId> copies{{first, append(body, make_argument(0, seed.dtype())).node}};
  std::map<std::pair<NodeId, int32_t>, Output> stand_ins;
  const auto copy_of = [&](Output output) -> Output {
    if (copies.contains(output.node)) return {copies[output.node], output.index};
    const auto [stand_in, is_new] = stand_ins.try_emplace({output.node, output.index});
    if (is_new) {
      const Value outer = builder.value(output);
      stand_in->second = append(body, make_argument(std::ssize(arguments), outer.dtype()));
      arguments.push_back({outer});
    }
    return stand_in->second;
  };
  for (NodeId id = first + 1; id < builder.graph().size(); ++id) {
    Node node = builder.graph()[id];
    const auto is_copied = [&](Output input) { return copies.contains(input.node); };
    if (std::ranges::none_of(node.inputs, is_copied)) continue;
    for (Output& input : node.inputs) input = copy_of(input);
    node.controls.clear();
    copies[id] = append(body, std::move(node)).node;
  }
  for (const Value& result : results) body.results.push_back(copy_of(builder.output(result)));
  return body;
}

}  // namespace
}  // namespace core

using core::GraphBuilder;
using core::Mapped;

std::vector<Value> vmap(const Callable& function, const std::vector<Value>& arguments,
                        const VmapOptions& options) {
  const core::MappedAxes in_axes =
      core::axis_for_each(options.in_axes, arguments.size(), "in_axes", "arguments");
  const auto trace = std::make_shared<core::Trace>("the code given to vmap");
  std::vector<Mapped> inputs;
  std::vector<Value> example = arguments;
  int64_t size = kUnknown;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!in_axes[i]) continue;
    const int axis = core::axis_of_examples(arguments[i], *in_axes[i], "argument", i);
    const Mapped& input = inputs.emplace_back(
        Mapped{core::with_axis_moved(core::snapshot(arguments[i]), axis, 0), true});
    size = merge_dims(size, input.value.shape()[0], "the numbers of examples in vmap's arguments");
    example[i] = trace->add_argument("example", input.example());
  }
  require(!inputs.empty(), "vmap needs an argument with an axis to map over");

  const std::vector<Value> traced = trace->record(function, example);
  const core::MappedAxes out_axes =
      core::axis_for_each(options.out_axes, traced.size(), "out_axes", "results");
  const std::vector<Value> captures = trace->captures();
  for (const Value& capture : captures) inputs.push_back({capture});
  std::vector<bool> is_stacked;
  for (const std::optional<int64_t>& axis : out_axes) is_stacked.push_back(axis.has_value());
  std::vector<Value> results = core::call_batched(
      core::builder_of_call(inputs), trace->finish("example", traced, captures)->body(),
      trace->graph().functions, inputs, is_stacked);
  for (size_t i = 0; i < out_axes.size(); ++i) {
    if (!out_axes[i]) continue;
    const int axis = core::axis_of_examples(results[i], *out_axes[i], "result", i);
    results[i] = core::with_axis_moved(results[i], 0, axis);
  }
  return results;
}

std::vector<Value> jacobians(const Value& y, const std::vector<Value>& xs) {
  GraphBuilder& builder = GraphBuilder::of(y);
  if (builder.is_eager()) {
    return builder.on_tape({y}, [&](auto recall) { return jacobians(recall({y})[0], recall(xs)); });
  }
  const int rank = core::known_rank(y, "a Jacobian");
  if (rank == 0 || xs.empty()) return gradients(y, xs);

  // Each row of the identity matrix is a cotangent that picks out one element of y.
  core::Extents extents = core::extents_of(y, rank);
  core::Extent count = 1;
  for (const core::Extent& extent : extents) count = count * extent;
  const Value places = core::emit_all(builder, "Range", {0, count.operand(), 1})[0];
  const Value sizes = shape_of(y);
  extents.insert(extents.begin(), count);
  const Value basis = cast(equal(expand_dims(places, 1), places), y.dtype());
  std::vector<Mapped> arguments{{core::reshape_to(basis, extents), true}};

  const Value seed = zeros_like(y);
  core::Body pullback = core::part_after(seed, vjp({y}, xs, {seed}), arguments);
  const std::vector<Value> rows =
      core::call_batched(builder, std::move(pullback), builder.graph().functions, arguments,
                         std::vector<bool>(xs.size(), true));
  std::vector<Value> results;
  for (size_t i = 0; i < xs.size(); ++i) {
    const Value all = reshape(rows[i], concatenate({sizes, shape_of(xs[i])}));
    results.push_back(core::with_shape(all, concat(y.shape(), xs[i].shape())));
  }
  return results;
}

Value jacobian(const Value& y, const Value& x) { return jacobians(y, {x})[0]; }

Value hessian(const Value& y, const Value& x) { return jacobian(jacobian(y, x), x); }

}  // namespace tenon
