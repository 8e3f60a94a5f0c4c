#include "ops/nn/fused_layers.h"

#include <algorithm>

#include "kernels/packed_filter.h"
#include "ops/linalg/product_shape.h"
#include "ops/math/formula.h"

namespace tenon::core {

Layer::Layer(const Node& node, const Shape& input) {
  const auto& filter = node.attr<Shape>("filter_shape");
  if (node.op == "_FusedProduct") {
    kind = Kind::kProduct;
    output_shape = product_shape(input, filter, {},
                                 node.attr<bool>("batched") ? Batches::kBroadcast : Batches::kNone);
    plan.convolution = {{}, filter[0], filter[1], 1};
    kernels::WindowAxis& rows = plan.convolution.window.axes[1];
    rows.input = rows.output = subshape(input, 0, -1).element_count();
    return;
  }
  kind = node.op == "_FusedDepthwise" ? Kind::kDepthwise : Kind::kConvolution;
  plan = plan_convolution(Infer(node, std::span<const Fact* const>(), {}),
                          kind == Kind::kDepthwise ? FilterKind::kDepthwise : FilterKind::kDense,
                          input, filter);
  output_shape = plan.output_shape();
}

bool Layer::may_overwrite_residual() const {
  return kind == Kind::kProduct ||
         (kind == Kind::kConvolution &&
          kernels::PackedFilter::may_overwrite_residual(plan.convolution));
}

void Layer::run(Run& op, const Tensor& input, const Tensor& weights,
                const kernels::Epilogue& epilogue, Tensor& out) const {
  const kernels::Convolution& convolution = plan.convolution;
  if (kind == Kind::kProduct) {
    kernels::multiply({input.data<float>(), convolution.input_channels},
                      {.rows = convolution.window.height().output,
                       .depth = convolution.input_channels,
                       .columns = convolution.output_channels,
                       .right = kernels::Matrix::packed(weights.data<float>()),
                       .out = out.data<float>(),
                       .epilogue = epilogue},
                      op.threads());
  } else if (kind == Kind::kDepthwise) {
    run_depthwise(op, convolution, input, weights.data<float>(), epilogue, out);
  } else {
    object_of<kernels::PackedFilter>(weights).convolve(convolution, input.data<float>(), epilogue,
                                                       out.data<float>(), op.threads());
  }
}

Finish::Finish(const Node& node, const Shape& product, const Shape* residual)
    : product_(product), clamp_{node.attr<float>("low"), node.attr<float>("high")} {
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

void Finish::run(Run& op, const Tensor& bias, const float* residual, Tensor& out,
                 FunctionRef<void(const kernels::Epilogue&, Tensor&)> multiply) const {
  if (!broadcast_add_) return multiply(epilogue(bias, residual), out);
  Tensor product = op.temporary(DType::kFloat32, product_);
  multiply({.bias = bias.data<float>()}, product);
  const void* terms[] = {product.data<float>(), residual};
  broadcast_add_->run(terms, out.data<float>(), op.threads());
  if (clamp_.has_effect()) {
    for (float& value : out.values<float>()) value = std::clamp(value, clamp_.low, clamp_.high);
  }
  if (activation_) activation_->apply(out.data<float>(), out.size());
}

}  // namespace tenon::core
