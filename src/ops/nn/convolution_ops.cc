// Convolutions and their gradients.
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/nn/convolution_batching.h"
#include "ops/nn/convolution_plan.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// A convolution and its gradients are each linear in two tensors, and each has the other two for
/// its derivatives.
class Relatives {
 public:
  Relatives(const Vjp& op, FilterKind kind) : op_(op) {
    if (kind == FilterKind::kDepthwise) {
      name_ = "DepthwiseConv2dNative";
    } else if (op.attr<std::string>("data_format").size() == 5) {
      name_ = "Conv3D";
      version_ = "V2";
    }
  }

  Value forward(const Value& input, const Value& filter) const {
    return emit_relative(op_, name_, {input, filter});
  }
  Value to_input(const Value& input, const Value& filter, const Value& gradient) const {
    return emit_relative(op_, name_ + "BackpropInput" + version_,
                         {sizes_of(input), filter, gradient});
  }
  Value to_filter(const Value& input, const Value& filter, const Value& gradient) const {
    return emit_relative(op_, name_ + "BackpropFilter" + version_,
                         {input, sizes_of(filter), gradient});
  }

 private:
  const Vjp& op_;
  std::string name_ = "Conv2D";
  std::string version_;
};

template <FilterKind kKind>
ConvolutionPlan plan_forward(const OpContext& op) {
  return plan_convolution(op, kKind, op.shape(0), op.shape(1));
}

template <FilterKind kKind>
void run_convolution(Run& op) {
  const ConvolutionPlan& plan = op.prepared([&] { return plan_forward<kKind>(op); });
  const Tensor input = channels_last_input(op, 0, plan.layout);
  write_channels_last(op, 0, plan.layout, [&](Tensor& out) {
    if (kKind == FilterKind::kDepthwise && out.dtype() == DType::kFloat32) {
      run_depthwise(op, plan.convolution, input, op.input(1).data<float>(), {}, out);
    } else {
      kernels::convolve(plan.convolution, input, op.input(1), out, op.threads());
    }
  });
}

template <FilterKind kKind>
constexpr OpDef convolution(std::string_view schema) {
  return {
      .schema = schema,
      .infer = [](Infer& op) { op.set_output(0, plan_forward<kKind>(op).output_shape()); },
      .run = run_convolution<kKind>,
      .vjp =
          [](Vjp& op) {
            const Relatives relatives(op, kKind);
            const Value dy = op.cotangent(0);
            op.set_gradient(0, [&] { return relatives.to_input(op.input(0), op.input(1), dy); });
            op.set_gradient(1, [&] { return relatives.to_filter(op.input(0), op.input(1), dy); });
          },
      .vmap = [](Vmap& op) { vmap_convolution(op, kKind); },
  };
}

/// Both gradients take that of the convolution's output as their last input.
constexpr int kOutGradient = 2;

ConvolutionPlan plan_gradient(const OpContext& op, FilterKind kind, const Shape& input,
                              const Shape& filter) {
  const ConvolutionPlan plan = plan_convolution(op, kind, input, filter);
  merge(plan.output_shape(), op.shape(kOutGradient),
        "the shapes of the convolution's output and of out_backprop");
  return plan;
}

/// `input_sizes` gives the whole shape, or for a 2-D convolution just the height and width.
Shape input_gradient_shape(const OpContext& op) {
  const ImageLayout layout = image_layout(op);
  const Shape sizes = op.as_shape(0);
  if (sizes.rank() != 2 || layout.spatial_rank != 2) {
    return with_rank(sizes, layout.rank(), "the input that input_sizes describes");
  }
  const int64_t batch = with_rank(op.shape(kOutGradient), 4, "out_backprop")[0];
  const int64_t channels = with_rank(op.shape(1), 4, "the filter")[-2];
  return layout.channels_first ? Shape{batch, channels, sizes[0], sizes[1]}
                               : Shape{batch, sizes[0], sizes[1], channels};
}

template <FilterKind kKind>
constexpr OpDef input_gradient(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) {
            const Shape input = input_gradient_shape(op);
            plan_gradient(op, kKind, input, op.shape(1));
            op.set_output(0, input);
          },
      .run =
          [](Run& op) {
            const ConvolutionPlan& plan = op.prepared(
                [&] { return plan_gradient(op, kKind, op.output_shape(0), op.shape(1)); });
            const Tensor gradient = channels_last_input(op, kOutGradient, plan.layout);
            write_channels_last(op, 0, plan.layout, [&](Tensor& out) {
              kernels::convolve_back_to_input(plan.convolution, op.input(1), gradient, out,
                                              op.threads());
            });
          },
      .vjp =
          [](Vjp& op) {
            const Relatives relatives(op, kKind);
            const Value input = op.cotangent(0);
            op.set_gradient(1,
                            [&] { return relatives.to_filter(input, op.input(1), op.input(2)); });
            op.set_gradient(2, [&] { return relatives.forward(input, op.input(1)); });
          },
      .vmap = [](Vmap& op) { vmap_input_gradient(op, kKind); },
  };
}

template <FilterKind kKind>
constexpr OpDef filter_gradient(std::string_view schema) {
  return {
      .schema = schema,
      .infer =
          [](Infer& op) {
            const Shape filter = with_rank(op.as_shape(1), image_layout(op).rank(), "the filter");
            plan_gradient(op, kKind, op.shape(0), filter);
            op.set_output(0, filter);
          },
      .run =
          [](Run& op) {
            const ConvolutionPlan& plan = op.prepared(
                [&] { return plan_gradient(op, kKind, op.shape(0), op.output_shape(0)); });
            kernels::convolve_back_to_filter(
                plan.convolution, channels_last_input(op, 0, plan.layout),
                channels_last_input(op, kOutGradient, plan.layout), op.output(0), op.threads());
          },
      .vjp =
          [](Vjp& op) {
            const Relatives relatives(op, kKind);
            const Value filter = op.cotangent(0);
            op.set_gradient(0,
                            [&] { return relatives.to_input(op.input(0), filter, op.input(2)); });
            op.set_gradient(2, [&] { return relatives.forward(op.input(0), filter); });
          },
      .vmap = [](Vmap& op) { vmap_filter_gradient(op, kKind); },
  };
}

}  // namespace

#define TENON_WINDOW_2D                                                        \
  "strides: list(int), padding: 'SAME' | 'VALID' | 'EXPLICIT', "               \
  "explicit_paddings: list(int) = [], data_format: 'NHWC' | 'NCHW' = 'NHWC', " \
  "dilations: list(int) = [1, 1, 1, 1]"
#define TENON_CONV_2D "use_cudnn_on_gpu: bool = true, " TENON_WINDOW_2D
#define TENON_WINDOW_3D                                                                       \
  "strides: list(int), padding: 'SAME' | 'VALID', data_format: 'NDHWC' | 'NCDHW' = 'NDHWC', " \
  "dilations: list(int) = [1, 1, 1, 1, 1]"

void register_convolution_ops(OpRegistry& registry) {
  using enum FilterKind;
  registry.add({
      convolution<kDense>(
          "Conv2D(input: T, filter: T) -> (output: T) where T: floating | int32, " TENON_CONV_2D),
      convolution<kDense>(
          "Conv3D(input: T, filter: T) -> (output: T) where T: floating, " TENON_WINDOW_3D),
      convolution<kDepthwise>("DepthwiseConv2dNative(input: T, filter: T) -> (output: T) "
                              "where T: floating, " TENON_WINDOW_2D),
      input_gradient<kDense>("Conv2DBackpropInput(input_sizes: int32, filter: T, out_backprop: T) "
                             "-> (output: T) where T: floating | int32, " TENON_CONV_2D),
      input_gradient<kDense>(
          "Conv3DBackpropInputV2(input_sizes: Tshape, filter: T, out_backprop: T) -> (output: T) "
          "where T: floating, Tshape: index = int32, " TENON_WINDOW_3D),
      input_gradient<kDepthwise>(
          "DepthwiseConv2dNativeBackpropInput(input_sizes: int32, filter: T, out_backprop: T) "
          "-> (output: T) where T: floating, " TENON_WINDOW_2D),
      filter_gradient<kDense>(
          "Conv2DBackpropFilter(input: T, filter_sizes: int32, out_backprop: T) -> (output: T) "
          "where T: floating, " TENON_CONV_2D),
      filter_gradient<kDense>(
          "Conv3DBackpropFilterV2(input: T, filter_sizes: int32, out_backprop: T) -> (output: T) "
          "where T: floating, " TENON_WINDOW_3D),
      filter_gradient<kDepthwise>(
          "DepthwiseConv2dNativeBackpropFilter(input: T, filter_sizes: int32, out_backprop: T) "
          "-> (output: T) where T: floating, " TENON_WINDOW_2D),
  });
}

}  // namespace tenon::core
