// What the convolutions, their gradients and their fused forms share.
#pragma once

#include "kernels/convolution.h"
#include "ops/nn/window.h"

namespace tenon::core {

/// A dense filter ends in [input channels of a group, output channels], and a depthwise one in
/// [input channels, multiplier].
enum class FilterKind : uint8_t { kDense, kDepthwise };

struct ConvolutionPlan {
  ImageLayout layout;
  /// Sizes are `kUnknown` where they are not known.
  kernels::Convolution convolution;

  Shape output_shape() const {
    return layout.output_shape(convolution.window, convolution.output_channels);
  }
};

/// Checks the shapes against each other and the node's attributes.
ConvolutionPlan plan_convolution(const OpContext& op, FilterKind kind, const Shape& input,
                                 const Shape& filter);

/// A float32 depthwise convolution of channels-last images, with any multiplier.
void run_depthwise(Run& op, const kernels::Convolution& convolution, const Tensor& input,
                   const float* filter, const kernels::Epilogue& epilogue, Tensor& out);

}  // namespace tenon::core
