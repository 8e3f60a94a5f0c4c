// Convolutions and matrix products with their neighbours, and fused activations.
#include <cmath>
#include <numbers>

#include "base/fail.h"
#include "ops/delegate.h"
#include "ops/emit/emit.h"
#include "ops/registry.h"
#include "tenon/array.h"
#include "tenon/math.h"
#include "tenon/nn.h"
#include "transforms/composites/decompositions.h"

namespace tenon::core::composite {
namespace {

Value sizes_from(const Value& x, int64_t begin, int64_t count) {
  return emit("Slice", {shape_of(x), Ints{begin}, Ints{count}});
}

Value product_of(const Node& node, const Value& x, const Value& weights) {
  if (node.op == "_FusedMatMul") {
    return emit("MatMul", {x, weights}, attrs_named(node, {"transpose_a", "transpose_b"}));
  }
  if (node.op == "_MklFusedBatchMatMulV2") {
    return emit("BatchMatMulV2", {x, weights}, attrs_named(node, {"adj_x", "adj_y"}));
  }
  Attrs attrs = attrs_named(node, {"strides", "padding", "data_format", "dilations"});
  if (node.op == "_FusedConv2D")
    attrs.set("explicit_paddings", node.attr_value("explicit_paddings"));
  if (node.op == "_FusedConv3D" && !node.attr<Ints>("padding_list").empty()) {
    fail(Code::kUnimplemented, "padding_list is not supported");
  }
  return emit(node.op.substr(std::string_view("_Fused").size()), {x, weights}, attrs);
}

/// One of the steps that take no argument. TensorFlow's unary ops go by their own names.
Value apply_unary(const Node& node, const std::string& step, const Value& x) {
  if (step == "LeakyRelu") return emit(step, {x}, {{"alpha", node.attr<float>("leakyrelu_alpha")}});
  if (step == "GeluExact") return gelu(x);
  if (step == "GeluApproximate") {
    return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * (x * x * x))));
  }
  if (step == "_MklSwish") return swish(node, {x})[0];
  if (step == "Mish" || step == "_MklFusedMish") return mish(node, {x})[0];
  const Op* def = builtin_ops().find(step);
  if (def == nullptr || def->is_internal() || def->effect != Effect::kPure || def->run == nullptr ||
      def->signature().inputs.size() != 1 || def->signature().outputs.size() != 1) {
    fail(Code::kUnimplemented, "the step '{}' of a {} is not supported", step, node.op);
  }
  Value y = emit(step, {x});
  require(y.dtype() == x.dtype(), "the step '{}' changes the dtype", step);
  return y;
}

/// Applies the steps that an attribute lists.
Value apply_chain(const Node& node, std::string_view attr, Value x) {
  for (const std::string& step : node.attr<std::vector<std::string>>(attr)) {
    x = apply_unary(node, step, x);
  }
  return x;
}

/// With a mean of zero and a variance of one along `axes`.
Value standardized(const Node& node, const Value& x, const Ints& axes) {
  const auto average = [&](const Value& y) {
    return emit("Mean", {y, axes}, {{"keep_dims", true}});
  };
  const Value centred = x - average(x);
  return centred * rsqrt(average(square(centred)) + node.attr<float>("epsilon"));
}

}  // namespace

/// The number of groups follows from the filter's shape, as it does for Conv2D.
Values conv(const Node& node, const Values& inputs) {
  const int64_t rank = std::ssize(node.attr<Ints>("strides"));
  const auto batch_dims = node.attr<int64_t>("batch_dims");
  const bool is_last = node.attr<std::string>("data_format") == "CHANNELS_LAST";
  require(rank == 4 || rank == 5, "there must be 4 or 5 strides, but there are {}", rank);
  require(batch_dims >= 0 && batch_dims <= kMaxRank, "batch_dims is {}", batch_dims);
  Attrs attrs = attrs_named(node, {"strides", "padding"});
  if (!node.attr<Ints>("dilations").empty()) attrs.set("dilations", node.attr_value("dilations"));
  if (rank == 5) {
    attrs.set("data_format", is_last ? "NDHWC" : "NCDHW");
  } else {
    attrs.set("data_format", is_last ? "NHWC" : "NCHW");
    attrs.set("explicit_paddings", node.attr_value("explicit_paddings"));
  }
  const auto convolve = [&](const Value& x) {
    return emit(rank == 5 ? "Conv3D" : "Conv2D", {x, inputs[1]}, attrs);
  };
  const Value& x = inputs[0];
  if (batch_dims == 1) return {convolve(x)};
  const Value batch = sizes_from(x, 0, batch_dims);
  const Value y = convolve(
      reshape(x, concatenate({prod(batch, {.keep_dims = true}), sizes_from(x, batch_dims, -1)})));
  return {reshape(y, concatenate({batch, sizes_from(y, 1, -1)}))};
}

Values sparse_matmul(const Node& node, const Values& inputs) {
  return {emit("MatMul", {cast(inputs[0], f32), cast(inputs[1], f32)},
               attrs_named(node, {"transpose_a", "transpose_b"}))};
}

Values padded_conv(const Node& node, const Values& inputs) {
  Value x = inputs[0];
  if (inputs.size() == 4) {
    const Attrs corners{{"align_corners", node.attr_value("resize_align_corners")}};
    x = cast(emit("ResizeBilinear", {x, inputs[1]}, corners), x.dtype());
  }
  x = emit("MirrorPad", {x, inputs[inputs.size() - 2]}, attrs_named(node, {"mode"}));
  return {emit("Conv2D", {x, inputs.back()}, attrs_named(node, {"strides", "padding"}))};
}

Values fused_product(const Node& node, const Values& inputs) {
  const AttrValue* format = node.find_attr("data_format");
  const bool is_first = format != nullptr && format->get<std::string>().starts_with("NC");
  const Attrs layout{{"data_format", is_first ? "NCHW" : "NHWC"}};
  size_t used = 2;
  const auto next = [&] {
    require(used < inputs.size(), "the fused steps need more than {} arguments", used - 2);
    return inputs[used++];
  };
  Value y = product_of(node, inputs[0], inputs[1]);
  for (const std::string& step : node.attr<std::vector<std::string>>("fused_ops")) {
    if (step == "BiasAdd") {
      // oneDNN's bias may have leading axes of length one.
      y = emit("BiasAdd", {y, reshape(next(), {-1})}, layout);
    } else if (step == "FusedBatchNorm") {
      Attrs attrs = layout;
      attrs.set("epsilon", node.attr_value("epsilon"));
      attrs.set("is_training", false);
      const auto statistic = [&] { return cast(next(), f32); };
      y = emit("FusedBatchNormV3", {y, statistic(), statistic(), statistic(), statistic()}, attrs);
    } else if (step == "Add" || step == "Mul") {
      y = emit(step == "Add" ? "AddV2" : "Mul", {y, next()});
    } else {
      y = apply_unary(node, step, y);
    }
  }
  require(used == inputs.size(), "the fused steps take {} arguments, not {}", used - 2,
          inputs.size() - 2);
  return {y};
}

Values swish(const Node& /*node*/, const Values& inputs) { return {silu(inputs[0])}; }

Values mish(const Node& /*node*/, const Values& inputs) {
  return {inputs[0] * tanh(softplus(inputs[0]))};
}

Values layer_norm(const Node& node, const Values& inputs) {
  return {standardized(node, inputs[0], {-1}) * inputs[1] + inputs[2]};
}

Values instance_norm(const Node& node, const Values& inputs) {
  // The axes are the spatial ones, so the channels come either straight before or after them.
  const Ints& axes = node.attr<Ints>("reduction_axes");
  require(!axes.empty() && axes.size() <= 3, "there must be one to three spatial axes");
  Ints sizes(axes[0] == 1 ? 1 : 1 + axes.size(), 1);
  sizes[0] = -1;
  const auto by_channel = [&](int input) { return emit("Reshape", {inputs[input], sizes}); };
  return {apply_chain(node, "fused_ops",
                      standardized(node, inputs[0], axes) * by_channel(1) + by_channel(2))};
}

Values activated_batch_norm(const Node& node, const Values& inputs) {
  Values outputs = emit_all(
      "FusedBatchNormV3", {inputs.begin(), inputs.begin() + 5},
      attrs_named(node, {"epsilon", "exponential_avg_factor", "data_format", "is_training"}));
  for (size_t side = 5; side < inputs.size(); ++side) outputs[0] = outputs[0] + inputs[side];
  outputs[0] = apply_unary(node, node.attr<std::string>("activation_mode"), outputs[0]);
  return outputs;
}

Values unary_chain(const Node& node, const Values& inputs) {
  return {apply_chain(node, "op_names", inputs[0])};
}

}  // namespace tenon::core::composite
