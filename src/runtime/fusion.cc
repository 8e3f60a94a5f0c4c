// The rules that turn a product with weights, and the ops after it, into one step.
#include "runtime/fusion.h"

#include <cmath>

#include "runtime/fused_product.h"

namespace tenon::core {
namespace {

using kernels::Clamp;
using Replacement = std::optional<Output>;

/// The value of a float32 scalar, if it is known.
std::optional<float> known_scalar(const Rewrite& rewrite, Output output) {
  const Tensor& value = rewrite.fact(output).value;
  if (value.dtype() != DType::kFloat32 || value.rank() != 0) return std::nullopt;
  return value.item<float>();
}

/// The first answer that `attempt` gives for a binary node's operands, in either order. The operand
/// that is computed later is tried as the first one first, so that steps keep their order.
template <class Attempt>
Replacement in_either_order(const Node& node, const Attempt& attempt) {
  const int later = node.inputs[1].node > node.inputs[0].node ? 1 : 0;
  const Replacement answer = attempt(node.inputs[later], node.inputs[1 - later]);
  return answer ? answer : attempt(node.inputs[1 - later], node.inputs[later]);
}

// x * Sigmoid(x), or x * Sigmoid(1 * x) as tf.nn.silu writes it.
Replacement recognise_swish(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output gate, Output x) -> Replacement {
    const Node* sigmoid = rewrite.absorbable(gate, "Sigmoid");
    if (sigmoid == nullptr || rewrite.fact(x).dtype != DType::kFloat32) return std::nullopt;
    Output argument = sigmoid->inputs[0];
    if (const Node* scaled = argument != x ? rewrite.absorbable(argument, "Mul") : nullptr) {
      argument =
          in_either_order(*scaled, [&](Output operand, Output factor) {
            return known_scalar(rewrite, factor) == 1.0F ? Replacement(operand) : std::nullopt;
          }).value_or(argument);
    }
    return argument == x ? Replacement(rewrite.add("_Swish", {x})) : std::nullopt;
  });
}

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
  std::optional<FusedProduct> product = absorb_linear(rewrite, node.inputs[0]);
  if (!product || !product->is_channel_vector(node.inputs[1]) ||
      !agrees_on_channels(node, *product)) {
    return std::nullopt;
  }
  product->fold("AddV2", node.inputs[1]);
  return product->emit();
}

Replacement fold_arithmetic(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output result, Output operand) -> Replacement {
    const bool is_reversed = result != node.inputs[0];
    std::optional<FusedProduct> product = absorb_linear(rewrite, result);
    if (!product || (is_reversed && node.op == "RealDiv")) return std::nullopt;
    const std::optional<Output> factor = product->as_channel_factor(operand);
    if (!factor) return std::nullopt;
    product->fold(node.op, *factor);
    if (is_reversed && node.op == "Sub") {
      product->fold("Mul", rewrite.constant(Tensor::scalar(-1.0F)));
    }
    return product->emit();
  });
}

Replacement fold_batch_norm(Rewrite& rewrite, const Node& node) {
  std::optional<FusedProduct> product = absorb_linear(rewrite, node.inputs[0]);
  if (!product || node.attr<bool>("is_training") || !agrees_on_channels(node, *product) ||
      !product->is_image() ||
      std::ssize(node.attr<std::string>("data_format")) != product->least_rank()) {
    return std::nullopt;
  }
  for (const Output statistic : std::span(node.inputs).subspan(1)) {
    if (!product->is_channel_vector(statistic)) return std::nullopt;
  }
  const Output scale = node.inputs[1];
  const Output offset = node.inputs[2];
  const Output mean = node.inputs[3];
  const Output variance = node.inputs[4];
  const Output epsilon = rewrite.constant(Tensor::scalar(node.attr<float>("epsilon")));
  const Output inverse_deviation =
      rewrite.add("Rsqrt", {rewrite.add("AddV2", {variance, epsilon})});
  product->fold("Sub", mean);
  product->fold("Mul", rewrite.add("Mul", {scale, inverse_deviation}));
  product->fold("AddV2", offset);
  return product->emit();
}

Replacement fuse_residual(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output result, Output residual) -> Replacement {
    std::optional<FusedProduct> product = absorb_linear(rewrite, result);
    if (!product || product->has_channels_first()) return std::nullopt;
    product->add_residual(residual);
    return product->emit();
  });
}

Replacement clamp_product(Rewrite& rewrite, Output result, Clamp bounds) {
  std::optional<FusedProduct> product = FusedProduct::absorb(rewrite, result);
  if (!product || product->is_activated()) return std::nullopt;
  product->clamp(bounds);
  return product->emit();
}

Replacement fuse_relu(Rewrite& rewrite, const Node& node) {
  return clamp_product(rewrite, node.inputs[0], {0, node.op == "Relu6" ? 6 : Clamp::kNoLimit});
}

Replacement fuse_bound(Rewrite& rewrite, const Node& node) {
  return in_either_order(node, [&](Output result, Output operand) -> Replacement {
    const std::optional<float> bound = known_scalar(rewrite, operand);
    if (!bound || std::isnan(*bound)) return std::nullopt;
    return clamp_product(rewrite, result,
                         node.op == "Maximum" ? Clamp{.low = *bound} : Clamp{.high = *bound});
  });
}

Replacement fuse_activation(Rewrite& rewrite, const Node& node) {
  std::optional<FusedProduct> product = FusedProduct::absorb(rewrite, node.inputs[0]);
  if (!product || product->is_activated()) return std::nullopt;
  product->activate(node.op, node.op == "LeakyRelu" ? node.attr<float>("alpha") : 0);
  return product->emit();
}

constexpr Rule kActivationRules[] = {{"Mul", recognise_swish}};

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
    {"Add", fuse_residual},
    {"AddV2", fuse_residual},
    {"Relu", fuse_relu},
    {"Relu6", fuse_relu},
    {"Maximum", fuse_bound},
    {"Minimum", fuse_bound},
    {"LeakyRelu", fuse_activation},
    {"Elu", fuse_activation},
    {"Selu", fuse_activation},
    {"Sigmoid", fuse_activation},
    {"Tanh", fuse_activation},
    {"_Swish", fuse_activation},
};

}  // namespace

Body fuse(Body body) {
  // An activation that reads its argument twice must be one node before a product can absorb it.
  return apply_rules(apply_rules(std::move(body), kActivationRules), kProductRules);
}

}  // namespace tenon::core
