// Adding a vector along the channels of a tensor, and the gradient of that vector.
#include "ops/math/elementwise.h"
#include "ops/math/reduction.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// Checks the rank of input 0, and gives its axis of channels: 1 or -1.
int channel_axis(const OpContext& op) {
  with_rank_at_least(op.shape(0), 2, "the input");
  const bool has_format = op.node().def->signature().find_attr("data_format") != nullptr;
  return has_format && op.attr<std::string>("data_format") == "NCHW" ? 1 : -1;
}

void infer_bias_add(Infer& op) {
  const int axis = channel_axis(op);
  Shape shape = op.shape(0);
  shape.set(axis, merge_dims(shape[axis], with_rank(op.shape(1), 1, "the bias")[0],
                             "the numbers of channels and of biases"));
  op.set_output(0, std::move(shape));
}

void run_bias_add(Run& op) {
  run_elementwise(op, op.prepared([&] {
    Shape bias = op.shape(1);
    const int rank = op.shape(0).rank();
    for (int axis = normalize_axis(channel_axis(op), rank) + 1; axis < rank; ++axis) {
      bias.push_back(1);
    }
    return plan_elementwise(op, add_kernel, broadcast_inputs(op, 1, bias));
  }));
}

void run_bias_add_grad(Run& op) {
  const kernels::ReductionPlan& plan = op.prepared([&] {
    const Shape& shape = op.shape(0);
    std::vector<bool> is_reduced(shape.rank(), true);
    is_reduced[normalize_axis(channel_axis(op), shape.rank())] = false;
    return plan_reduction(Reduction::kSum, op.dtype(0), shape, is_reduced);
  });
  run_reduction(op, plan, op.input(0), op.output(0));
}

void vjp_bias_add(Vjp& op) {
  vjp_forward(op);
  op.set_gradient(1, [&] { return emit("BiasAddGrad", {op.cotangent(0)}, settings(op)); });
}

void vjp_bias_add_grad(Vjp& op) {
  op.set_gradient(0, emit("BiasAdd", {zeros_like(op.input(0)), op.cotangent(0)}, settings(op)));
}

/// The axis of a batched value that holds the channels.
int batched_channel_axis(const Vmap& op) {
  const AttrValue* format = op.node().find_attr("data_format");
  return format != nullptr && format->get<std::string>() == "NCHW" ? 2 : op.rank(0);
}

void vmap_bias_add(Vmap& op) {
  const int axis = batched_channel_axis(op);
  if (!op.is_batched(1) && axis == op.rank(0)) return vmap_leading_axes(op);
  Value bias = op.input(1);
  for (int later = axis; later < op.rank(0); ++later) bias = expand_dims(bias, -1);
  op.set_output(0, op.input(0) + (op.is_batched(1) ? widen_examples(bias, op.rank(0)) : bias));
}

void vmap_bias_add_grad(Vmap& op) {
  Ints axes;
  for (int axis = 1; axis <= op.rank(0); ++axis) {
    if (axis != batched_channel_axis(op)) axes.push_back(axis);
  }
  op.set_output(0, emit("Sum", {op.input(0), axes}));
}

constexpr OpDef bias_add(std::string_view schema) {
  return {.schema = schema,
          .infer = infer_bias_add,
          .run = run_bias_add,
          .may_overwrite = {0},
          .vjp = vjp_bias_add,
          .vmap = vmap_bias_add};
}

}  // namespace

void register_bias_ops(OpRegistry& registry) {
  registry.add({
      bias_add("BiasAdd(value: T, bias: T) -> (output: T) "
               "where T: numeric, data_format: 'NHWC' | 'NCHW' = 'NHWC'"),
      bias_add("BiasAddV1(value: T, bias: T) -> (output: T) where T: numeric"),
      {.schema = "BiasAddGrad(out_backprop: T) -> (output: T) "
                 "where T: numeric, data_format: 'NHWC' | 'NCHW' = 'NHWC'",
       .infer = [](Infer& op) { op.set_output(0, {op.shape(0)[channel_axis(op)]}); },
       .run = run_bias_add_grad,
       .vjp = vjp_bias_add_grad,
       .vmap = vmap_bias_add_grad},
  });
}

}  // namespace tenon::core
