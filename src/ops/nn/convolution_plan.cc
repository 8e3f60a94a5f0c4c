#include "ops/nn/convolution_plan.h"

#include <algorithm>

namespace tenon::core {
namespace {

int64_t count_groups(int64_t input_channels, const Shape& filter) {
  const int64_t group_inputs = filter[-2];
  if (input_channels == kUnknown || group_inputs == kUnknown) return kUnknown;
  require(group_inputs > 0 && input_channels > 0 && input_channels % group_inputs == 0,
          "the input's {} channels must be a positive multiple of the {} that the filter {} reads",
          input_channels, group_inputs, filter);
  const int64_t groups = input_channels / group_inputs;
  require(filter[-1] == kUnknown || filter[-1] % groups == 0,
          "the filter's {} output channels do not divide into {} groups", filter[-1], groups);
  return groups;
}

}  // namespace

ConvolutionPlan plan_convolution(const OpContext& op, FilterKind kind, const Shape& input,
                                 const Shape& filter) {
  const ImageLayout layout = image_layout(op);
  const Shape taps = with_rank(filter, layout.rank(), "the filter");
  const kernels::Window window = slide_window(op, input, taps.dims().first(layout.spatial_rank));
  const int64_t channels = input[layout.channel_axis()];
  if (kind == FilterKind::kDense) {
    return {layout, {window, channels, taps[-1], count_groups(channels, taps)}};
  }
  const int64_t groups = merge_dims(channels, taps[-2], "the input's and the filter's channels");
  return {layout, {window, groups, multiply_dims(groups, taps[-1]), groups}};
}

void run_depthwise(Run& op, const kernels::Convolution& convolution, const Tensor& input,
                   const float* filter, const kernels::Epilogue& epilogue, Tensor& out) {
  const float* images = input.data<float>();
  // With each channel repeated, every filter has an input channel to itself.
  Tensor repeated;
  if (const int64_t multiplier = convolution.group_outputs(); multiplier > 1) {
    repeated = op.temporary(DType::kFloat32, {input.size(), multiplier});
    auto* to = repeated.data<float>();
    for (const float value : input.values<float>()) to = std::fill_n(to, multiplier, value);
    images = repeated.data<float>();
  }
  kernels::convolve_depthwise(convolution.window, convolution.output_channels, images, filter,
                              epilogue, out.data<float>(), op.threads());
}

}  // namespace tenon::core
