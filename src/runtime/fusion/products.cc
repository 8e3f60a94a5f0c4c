// The rules that turn a product with weights, and the ops after it, into one step.
#include <cmath>

#include "runtime/fusion/fused_product.h"
#include "runtime/fusion/passes.h"
#include "weights/weight.h"

namespace tenon::core {
namespace {

using kernels::Clamp;
using Replacement = std::optional<Output>;

enum NormInput : uint8_t { kScale = 1, kOffset, kMean, kVariance };

template <std::optional<FusedProduct> (*kStart)(Rewrite&, const Node&)>
Replacement pack_weights(Rewrite& rewrite, const Node& node) {
  std::optional<FusedProduct> product = kStart(rewrite, node);
  return product ? Replacement(product->emit()) : std::nullopt;
}

std::optional<FusedProduct> absorb_linear(Rewrite& rewrite, Output output) {
  std::optional<FusedProduct> product = FusedProduct::absorb(rewrite, output);
  return product && product->is_linear() ? product : std::nullopt;
}

/// Whether the node's `data_format` puts the channels where the product has them.
bool agrees_on_channels(const Node& node, const FusedProduct& product) {
  return node.attr<std::string>("data_format").starts_with("NC") == product.has_channels_first();
}

Replacement fold_bias(Rewrite& rewrite, const Node& node) {
  std::optional<FusedProduct> product = FusedProduct::absorb(rewrite, node.inputs[0]);
  if (!product || product->is_clamped() || !product->is_channel_vector(node.inputs[1]) ||
      !agrees_on_channels(node, *product)) {
    return std::nullopt;
  }
  product->fold("AddV2", node.inputs[1]);
  return product->emit();
}

Replacement fold_arithmetic(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output result, Output operand) -> Replacement {
    const bool is_reversed = result != node.inputs[0];
    std::optional<FusedProduct> product = FusedProduct::absorb(rewrite, result);
    // A bias may change places with a residual.
    const bool shifts = node.op.starts_with("Add") || (node.op == "Sub" && !is_reversed);
    if (!product || (shifts ? product->is_clamped() : !product->is_linear()) ||
        (is_reversed && node.op == "RealDiv")) {
      return std::nullopt;
    }
    const std::optional<Output> factor = product->as_channel_factor(operand);
    if (!factor) return std::nullopt;
    product->fold(node.op, *factor);
    if (is_reversed && node.op == "Sub") {
      product->fold("Mul", rewrite.constant(Tensor::scalar(-1.0F)));
    }
    return product->emit();
  });
}

/// What a batch norm multiplies by, once it has taken off the mean.
Output norm_factor(Rewrite& rewrite, const Node& norm) {
  const Output epsilon = rewrite.constant(Tensor::scalar(norm.attr<float>("epsilon")));
  const Output variance = rewrite.add("AddV2", {norm.inputs[kVariance], epsilon});
  return rewrite.add("Mul", {norm.inputs[kScale], rewrite.add("Rsqrt", {variance})});
}

Replacement fold_batch_norm(Rewrite& rewrite, const Node& node) {
  std::optional<FusedProduct> product = absorb_linear(rewrite, node.inputs[0]);
  if (!product || node.attr<bool>("is_training") || !agrees_on_channels(node, *product) ||
      !product->is_image() || product->is_reshaped() ||
      std::ssize(node.attr<std::string>("data_format")) != product->least_rank()) {
    return std::nullopt;
  }
  for (const Output statistic : std::span(node.inputs).subspan(1)) {
    if (!product->is_channel_vector(statistic)) return std::nullopt;
  }
  product->fold("Sub", node.inputs[kMean]);
  product->fold("Mul", norm_factor(rewrite, node));
  product->fold("AddV2", node.inputs[kOffset]);
  return product->emit();
}

// A batch norm that follows no product becomes arithmetic, which joins its neighbours in a formula.
Replacement spell_out_batch_norm(Rewrite& rewrite, const Node& node) {
  const Fact& images = rewrite.fact(node.inputs[0]);
  if (node.attr<bool>("is_training") || node.attr<std::string>("data_format") != "NHWC" ||
      images.dtype != DType::kFloat32 || images.shape.rank() != 4 || images.shape[3] == kUnknown) {
    return std::nullopt;
  }
  for (const Output statistic : std::span(node.inputs).subspan(1)) {
    if (!rewrite.is_weight(statistic) || rewrite.fact(statistic).shape != Shape{images.shape[3]}) {
      return std::nullopt;
    }
  }
  const Output centred = rewrite.add("Sub", {node.inputs[0], node.inputs[kMean]});
  rewrite.guard(centred);
  const Output scaled = rewrite.add("Mul", {centred, norm_factor(rewrite, node)});
  return rewrite.add("AddV2", {scaled, node.inputs[kOffset]});
}

Replacement fuse_residual(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output result, Output residual) -> Replacement {
    std::optional<FusedProduct> product = absorb_linear(rewrite, result);
    if (!product || product->has_channels_first() || product->is_reshaped()) return std::nullopt;
    product->add_residual(residual);
    return product->emit();
  });
}

Replacement clamp_product(Rewrite& rewrite, Output result, Clamp bounds) {
  std::optional<FusedProduct> product = FusedProduct::absorb(rewrite, result);
  if (!product) return std::nullopt;
  product->clamp(bounds);
  return product->emit();
}

Replacement fuse_relu(Rewrite& rewrite, const Node& node) {
  return clamp_product(rewrite, node.inputs[0], {0, node.op == "Relu6" ? 6 : Clamp::kNoLimit});
}

Replacement fuse_bound(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output result, Output operand) -> Replacement {
    const std::optional<float> bound = known_scalar(rewrite.fact(operand));
    if (!bound || std::isnan(*bound)) return std::nullopt;
    return clamp_product(rewrite, result,
                         node.op == "Maximum" ? Clamp{.low = *bound} : Clamp{.high = *bound});
  });
}

Replacement pad_in_pooling(Rewrite& rewrite, const Node& node) {
  const Node* pad = rewrite.absorbable(node.inputs[0], "Pad");
  const auto& window = node.attr<Ints>("ksize");
  if (pad == nullptr || node.attr<std::string>("padding") != "VALID" || window.size() != 4 ||
      !node.attr<Ints>("explicit_paddings").empty() ||
      node.attr<std::string>("data_format") != "NHWC" || window[0] != 1 || window[3] != 1) {
    return std::nullopt;
  }
  const Shape& image = rewrite.fact(pad->inputs[0]).shape;
  const Tensor& table = rewrite.fact(pad->inputs[1]).value;
  if (rewrite.fact(pad->inputs[0]).dtype != DType::kFloat32 || image.rank() != 4 || image[1] < 1 ||
      image[2] < 1 || !table.is_valid() || table.shape() != Shape{4, 2}) {
    return std::nullopt;
  }
  const Ints margins = to_ints(table);
  for (size_t i = 0; i < margins.size(); ++i) {
    if (margins[i] < 0 || margins[i] >= window[i / 2]) return std::nullopt;
  }
  Attrs attrs = node.attrs;
  attrs.set("padding", "EXPLICIT");
  attrs.set("explicit_paddings", margins);
  return rewrite.add("_PaddedMaxPool", {pad->inputs[0]}, std::move(attrs));
}

// A large table is read in whichever form it is held, since a product may have packed it.
Replacement gather_from_weight(Rewrite& rewrite, const Node& node) {
  const Node& read = rewrite.producer(node.inputs[0]);
  const Fact& table = rewrite.fact(node.inputs[0]);
  const Tensor& axis = rewrite.fact(node.inputs[2]).value;
  if (read.op != "_ReadWeight" || table.dtype != DType::kFloat32 || table.shape.rank() != 2 ||
      table.shape.element_count() < Weight::kFewestElements || !rewrite.is_weight(node.inputs[2]) ||
      !axis.is_valid() || axis.rank() != 0 || to_ints(axis)[0] != 0 ||
      node.attr<int64_t>("batch_dims") != 0) {
    return std::nullopt;
  }
  return rewrite.add("_GatherWeight", {read.inputs[0], node.inputs[1]}, {{"shape", table.shape}});
}

constexpr auto kPackFilter = pack_weights<FusedProduct::from_convolution>;
constexpr auto kPackMatrix = pack_weights<FusedProduct::from_matmul>;

constexpr Rule kProductRules[] = {
    {"Conv2D", kPackFilter},
    {"Conv3D", kPackFilter},
    {"DepthwiseConv2dNative", kPackFilter},
    {"MatMul", kPackMatrix},
    {"BatchMatMul", kPackMatrix},
    {"BatchMatMulV2", kPackMatrix},
    {"BatchMatMulV3", kPackMatrix},
    {"BiasAdd", fold_bias},
    {"Add", fold_arithmetic},
    {"AddV2", fold_arithmetic},
    {"Sub", fold_arithmetic},
    {"Mul", fold_arithmetic},
    {"RealDiv", fold_arithmetic},
    {"FusedBatchNorm", fold_batch_norm},
    {"FusedBatchNormV2", fold_batch_norm},
    {"FusedBatchNormV3", fold_batch_norm},
    {"FusedBatchNorm", spell_out_batch_norm},
    {"FusedBatchNormV2", spell_out_batch_norm},
    {"FusedBatchNormV3", spell_out_batch_norm},
    {"Add", fuse_residual},
    {"AddV2", fuse_residual},
    {"Relu", fuse_relu},
    {"Relu6", fuse_relu},
    {"Maximum", fuse_bound},
    {"Minimum", fuse_bound},
    {"MaxPool", pad_in_pooling},
    {"GatherV2", gather_from_weight},
};

}  // namespace

Body fuse_products(Body body) { return apply_rules(std::move(body), kProductRules); }

}  // namespace tenon::core
