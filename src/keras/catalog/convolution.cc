#include "keras/catalog/convolution.h"

#include <numeric>

#include "keras/catalog/catalog.h"
#include "layers/shaping.h"
#include "ops/emit/emit.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/math.h"

namespace tenon::keras {
namespace {

/// With the channels last, and with any causal padding.
Value conv_input(const Call& call) {
  Value x = spatial_input(call);
  if (call.text("padding") != "causal") return x;
  const int64_t span =
      call.per_axis("dilation_rate", {1})[0] * (call.per_axis("kernel_size")[0] - 1);
  return core::pad_with_zeros(x, {{0, 0}, {span, 0}, {0, 0}});
}

Value finish_conv(const Call& call, Value y, int64_t channels) {
  if (const Value bias = call.bias({channels}); bias.is_valid())
    y = core::emit("BiasAdd", {y, bias});
  return activation_of(call)(from_channels_last(call, y));
}

Outputs build_conv(Call& call) {
  const Value x = conv_input(call);
  const int64_t filters = call.count("filters");
  const int64_t groups = call.has("groups") ? call.count("groups") : 1;
  const int64_t inputs = x.shape()[-1] == kUnknown ? kUnknown : x.shape()[-1] / groups;
  const Value kernel = conv_kernel(call, "kernel", {inputs, filters});
  return finish_conv(call, grouped_conv(x, kernel, groups, conv_options_of(call)), filters);
}

Outputs build_depthwise_conv(Call& call) {
  const Value x = conv_input(call);
  const int64_t multiplier = call.integer("depth_multiplier", 1);
  const Value kernel = conv_kernel(call, "depthwise_kernel", {x.shape()[-1], multiplier});
  Value y = depthwise_conv(x, kernel, conv_options_of(call));
  int64_t channels = multiply_dims(x.shape()[-1], multiplier);
  if (call.is("Separable")) {
    const Shape point(Ints(call.spatial_rank(), 1));
    y = conv(y, call.weight("pointwise_kernel", concat(point, {channels, call.count("filters")})));
    channels = call.count("filters");
  }
  return finish_conv(call, y, channels);
}

/// An output padding sets the length, by a cut of the unpadded result or by zeros at its end.
Value with_output_padding(const Call& call, const Value& x, const Value& kernel) {
  const ConvOptions options = conv_options_of(call);
  Ints extra = call.integers("output_padding");
  if (extra.size() == 1) extra.resize(call.spatial_rank(), int64_t{extra[0]});
  if (extra.size() != options.strides.size()) call.refuse_option("output_padding");
  std::vector<std::pair<int64_t, int64_t>> zeros(extra.size() + 2);
  std::vector<Index> cut{Slice{}};
  for (int64_t axis = 0; axis < std::ssize(extra); ++axis) {
    const int64_t width = kernel.shape()[axis];
    const int64_t stride = options.strides[axis];
    // The lengths, less the input's times the stride.
    const int64_t full = std::max<int64_t>(width - stride, 0);
    const int64_t wanted =
        (options.padding == Padding::kSame ? width % 2 : width) - stride + extra[axis];
    const int64_t start = std::max<int64_t>(width - stride - wanted, 0) / 2;
    const int64_t surplus = full - start - wanted;
    zeros[axis + 1].second = std::max<int64_t>(-surplus, 0);
    cut.emplace_back(surplus > 0 ? Slice{start, -surplus} : Slice{start});
  }
  return slice(pad(conv_transpose(x, kernel, {options.strides}), zeros), cut);
}

Outputs build_conv_transpose(Call& call) {
  const Value x = spatial_input(call);
  const int64_t filters = call.count("filters");
  const ConvOptions options = conv_options_of(call);
  Value kernel = conv_kernel(call, "kernel", {filters, x.shape()[-1]});
  for (int axis = 0; axis < call.spatial_rank(); ++axis) {
    kernel = core::dilate_filter(kernel, axis, options.dilations[axis]);
  }
  const Value y = call.has("output_padding")
                      ? with_output_padding(call, x, kernel)
                      : conv_transpose(x, kernel, {options.strides, options.padding});
  return finish_conv(call, y, filters);
}

/// A convolution with a filter of its own at each position.
Outputs build_locally_connected(Call& call) {
  if (call.integer("implementation", 1) != 1) call.refuse_option("implementation");
  if (is_channels_first(call)) call.refuse_option("data_format");
  if (padding_of(call) != Padding::kValid || call.spatial_rank() > 2) call.refuse_option("padding");
  Value x = spatial_input(call);
  Ints window = call.per_axis("kernel_size");
  Ints strides = call.per_axis("strides", {1});
  if (window.size() == 1) x = expand_dims(x, 1);
  for (Ints* sizes : {&window, &strides}) {
    sizes->insert(sizes->begin(), 3 - sizes->size(), 1);
    sizes->push_back(1);
  }
  const Value patches = core::emit(
      "ExtractImagePatches", {x},
      {{"ksizes", window}, {"strides", strides}, {"rates", Ints(4, 1)}, {"padding", "VALID"}});
  const Shape& sizes = patches.shape();
  const int64_t filters = call.count("filters");
  const int64_t positions = multiply_dims(sizes[1], sizes[2]);
  const Value kernel = call.weight("kernel", {positions, sizes[3], filters});
  const Shape result = concat(subshape(sizes, 3 - call.spatial_rank(), 3), {filters});
  const Value products = core::emit("Einsum", {reshape(patches, {-1, positions, sizes[3]}), kernel},
                                    {{"equation", "bpi,pio->bpo"}});
  const Value y = reshape(products, concat({-1}, result));
  const Value bias = call.bias(result);
  return activation_of(call)(bias.is_valid() ? y + bias : y);
}

#define TENON_CONV_OPTIONS \
  "filters kernel_size strides padding data_format dilation_rate groups activation use_bias rank "

constexpr LayerKind kConvolutionLayers[] = {
    {"Conv#D Convolution#D", TENON_CONV_OPTIONS "lora_rank lora_alpha", build_conv},
    {"DepthwiseConv#D SeparableConv#D", TENON_CONV_OPTIONS "depth_multiplier",
     build_depthwise_conv},
    {"Conv#DTranspose", TENON_CONV_OPTIONS "output_padding", build_conv_transpose},
    {"LocallyConnected#D",
     "filters kernel_size strides padding data_format activation use_bias implementation",
     build_locally_connected},
};

#undef TENON_CONV_OPTIONS

}  // namespace

Padding padding_of(const Call& call) {
  const std::string padding = call.text("padding", "valid");
  const bool may_be_causal = call.is("Conv1D") && !call.is("Transpose");
  if (!has_word(may_be_causal ? "valid same causal" : "valid same", padding)) {
    call.refuse_option("padding");
  }
  if (padding == "same" && call.version().is_theano) {
    const auto is_odd = [](int64_t size) { return size % 2 == 1; };
    if (!call.has("kernel_size") || !std::ranges::all_of(call.per_axis("kernel_size"), is_odd) ||
        std::ranges::max(call.per_axis("strides", {1})) > 1) {
      fail(Code::kUnimplemented,
           "Theano placed this 'same' padding otherwise than TensorFlow does");
    }
  }
  return padding == "same" ? Padding::kSame : Padding::kValid;
}

ConvOptions conv_options_of(const Call& call) {
  return {call.per_axis("strides", {1}), padding_of(call), call.per_axis("dilation_rate", {1})};
}

Value conv_kernel(const Call& call, const std::string& name, const Shape& channels) {
  Value kernel = call.weight(name, concat(Shape(call.per_axis("kernel_size")), channels));
  if (!call.version().is_theano) return kernel;
  // Theano's convolutions flip their filters.
  Ints axes(call.spatial_rank());
  std::iota(axes.begin(), axes.end(), 0);
  return flip(kernel, axes);
}

LayerTable convolution_layers() { return kConvolutionLayers; }

}  // namespace tenon::keras
