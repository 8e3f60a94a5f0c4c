#include "ops/nn/fused_layers.h"

#include <algorithm>

#include "kernels/low_precision/product.h"
#include "kernels/winograd.h"
#include "ops/linalg/product_shape.h"
#include "ops/math/formula.h"
#include "weights/packed_matrix.h"

namespace tenon::core {
namespace {

void convolve_packed(kernels::Convolution convolution, const float* input, PackedMatrix& filter,
                     const kernels::Epilogue& epilogue, float* out, const Threads& threads) {
  if (kernels::winograd_wins(convolution)) {
    return kernels::convolve_winograd(convolution, input,
                                      filter.winograd_form(convolution, threads), filter.panels(),
                                      epilogue, out, threads);
  }
  // A larger image has so few windows at its edges that copying it would cost more than they do.
  constexpr int64_t kMostChannelsCopied = 16;
  constexpr int64_t kWidestCopied = 64;
  if (convolution.input_channels <= kMostChannelsCopied &&
      convolution.window.width().input <= kWidestCopied) {
    input = kernels::absorb_padding(convolution, input, threads);
  }
  kernels::convolve(convolution, input, filter.panels(), epilogue, out, threads);
}

}  // namespace

Layer::Layer(const Node& node, const Shape& input) {
  const Product& product = *product_of(node);
  const Shape& filter = product.filter;
  kind = product.type;
  precision = product.precision;
  if (kind == Product::Kind::kMatrix) {
    output_shape =
        product_shape(input, filter, {}, product.is_batched ? Batches::kBroadcast : Batches::kNone);
    plan.convolution = {{}, filter[0], filter[1], 1};
    kernels::WindowAxis& rows = plan.convolution.window.axes[1];
    rows.input = rows.output = subshape(input, 0, -1).element_count();
    return;
  }
  plan = plan_convolution(
      Infer(node, std::span<const Fact* const>(), {}),
      kind == Product::Kind::kDepthwise ? FilterKind::kDepthwise : FilterKind::kDense, input,
      filter);
  output_shape = plan.output_shape();
}

bool Layer::may_overwrite_residual() const {
  return kind == Product::Kind::kMatrix || precision != Precision::kFloat32 ||
         (kind == Product::Kind::kConvolution && !kernels::winograd_wins(plan.convolution));
}

void Layer::run(Run& op, const Tensor& input, const Tensor& weights,
                const kernels::Epilogue& epilogue, Tensor& out) const {
  const kernels::Convolution& convolution = plan.convolution;
  auto& packed = object_of<PackedMatrix>(weights);
  if (precision != Precision::kFloat32) {
    return kernels::low_precision::convolve(convolution, input.data<float>(), *packed.rounded(),
                                            epilogue, out.data<float>(), op.threads());
  }
  switch (kind) {
    case Product::Kind::kMatrix:
      return kernels::multiply({input.data<float>(), convolution.input_channels},
                               {.rows = convolution.window.height().output,
                                .depth = convolution.input_channels,
                                .columns = convolution.output_channels,
                                .right = packed.panels(),
                                .out = out.data<float>(),
                                .epilogue = epilogue},
                               op.threads());
    case Product::Kind::kConvolution:
      return convolve_packed(convolution, input.data<float>(), packed, epilogue, out.data<float>(),
                             op.threads());
    case Product::Kind::kDepthwise:
      return run_depthwise(op, convolution, input, packed.panels().floats, epilogue, out);
  }
}

Finish::Finish(const Node& node, const Shape& product, const Shape* residual)
    : product_(product), clamp_(product_of(node)->clamp) {
  if (const AttrValue* formula = node.attrs.find("formula")) {
    activation_.emplace(object_of<Formula>(formula->get<Tensor>()).terms);
  }
  if (residual == nullptr || *residual == product) return;
  const Shape result = broadcast(product, *residual);
  broadcast_add_.emplace(kernels::binary_kernel(kernels::Binary::kAdd),
                         std::vector{kernels::Broadcast(product, result, sizeof(float)),
                                     kernels::Broadcast(*residual, result, sizeof(float))},
                         result.element_count(), sizeof(float));
}

void Finish::run(Run& op, const Tensor& scales, const Tensor& bias, const float* residual,
                 Tensor& out, FunctionRef<void(const kernels::Epilogue&, Tensor&)> multiply) const {
  if (!broadcast_add_) return multiply(epilogue(scales, bias, residual), out);
  Tensor product = op.temporary(DType::kFloat32, product_);
  multiply({.bias = bias.data<float>(), .scales = epilogue(scales, bias).scales}, product);
  const void* terms[] = {product.data<float>(), residual};
  broadcast_add_->run(terms, out.data<float>(), op.threads());
  if (clamp_.has_effect()) {
    for (float& value : out.values<float>()) value = std::clamp(value, clamp_.low, clamp_.high);
  }
  if (activation_) activation_->apply(out.data<float>(), out.size());
}

}  // namespace tenon::core
