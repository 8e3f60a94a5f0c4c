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

kernels::low_precision::Input activations_of(const Tensor& tensor) {
  return {static_cast<const float*>(raw_data(tensor)), tensor.dtype() == DType::kBFloat16};
}

kernels::low_precision::Output activations_of(Tensor& tensor) {
  return {static_cast<float*>(raw_data(tensor)), tensor.dtype() == DType::kBFloat16};
}

Layer::Layer(const Node& node, const Shape& input) : output_dtype(node.attr<DType>("Toutput")) {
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
  // Only a plan makes this input, and a checked cast would show in each step of a recurrent layer.
  auto& packed = static_cast<PackedMatrix&>(*first_object(weights, PackedMatrix::kKind));
  if (precision != Precision::kFloat32) {
    return kernels::low_precision::convolve(convolution, activations_of(input), *packed.rounded(),
                                            epilogue, activations_of(out), op.threads());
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
    : product_(product),
      clamp_(product_of(node)->clamp),
      grid_offset_(product_of(node)->has_grid ? product_of(node)->channels() : 0) {
  if (const AttrValue* formula = node.attrs.find("formula")) {
    std::vector<kernels::Term> terms = object_of<Formula>(formula->get<Tensor>()).terms;
    const Product& described = *product_of(node);
    const bool is_rounded = described.precision != Precision::kFloat32 && !described.fits_bfloat16;
    for (kernels::Term& term : terms) {
      if (is_rounded && term.unary == kernels::Unary::kGelu)
        term.unary = kernels::Unary::kRoughGelu;
    }
    activation_.emplace(terms);
  }
  if (residual == nullptr || *residual == product) return;
  const Shape result = broadcast(product, *residual);
  broadcast_add_.emplace(kernels::binary_kernel(kernels::Binary::kAdd),
                         std::vector{kernels::Broadcast(product, result, sizeof(float)),
                                     kernels::Broadcast(*residual, result, sizeof(float))},
                         result.element_count(), sizeof(float));
}

kernels::Epilogue Finish::epilogue(const Tensor& scales, const Tensor& bias,
                                   const Tensor* residual) const {
  const auto* const biases = bias.data<float>();
  const auto added = residual != nullptr ? activations_of(*residual) : nullptr;
  return {.bias = biases,
          .residual = added.floats(),
          .clamp = clamp_,
          .activation = activation_ ? &*activation_ : nullptr,
          .scales = scales.size() > 0 ? scales.data<float>() : nullptr,
          .grid = grid_offset_ != 0 ? reinterpret_cast<const kernels::Grid*>(biases + grid_offset_)
                                    : nullptr,
          .has_rounded_residual = added.is_rounded()};
}

void Finish::run(Run& op, const Tensor& scales, const Tensor& bias, const Tensor* residual,
                 Tensor& out, FunctionRef<void(const kernels::Epilogue&, Tensor&)> multiply) const {
  const kernels::Epilogue whole = epilogue(scales, bias, residual);
  if (!broadcast_add_) return multiply(whole, out);
  Tensor product = op.temporary(DType::kFloat32, product_);
  multiply({.bias = whole.bias, .scales = whole.scales}, product);
  Tensor widened;
  if (whole.has_rounded_residual) {
    convert_elements(*residual, widened = op.temporary(DType::kFloat32, residual->shape()));
  }
  Tensor sums =
      out.dtype() == DType::kFloat32 ? Tensor() : op.temporary(DType::kFloat32, out.shape());
  const std::span values = (sums.is_valid() ? sums : out).values<float>();
  const void* terms[] = {raw_data(product), raw_data(widened.is_valid() ? widened : *residual)};
  broadcast_add_->run(terms, values.data(), op.threads());
  if (clamp_.has_effect()) {
    for (float& value : values) value = std::clamp(value, clamp_.low, clamp_.high);
  }
  whole.activate(values.data(), 1, out.size(), out.size());
  if (sums.is_valid()) convert_elements(sums, out);
}

}  // namespace tenon::core
