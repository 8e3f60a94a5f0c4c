#include "tenon/nn.h"

#include <numbers>

#include "builders/shared.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "ops/emit/graph_builder.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/math.h"
#include "tenon/random.h"

namespace tenon {
namespace {

using core::emit;
using core::Extent;
using core::Extents;
using core::reshape_to;

/// Applies an op that works on the last axis.
Value along_axis(std::string_view op, const Value& x, int64_t axis) {
  constexpr std::string_view kUser = "a softmax on another axis than -1";
  return swap_with_last(emit(op, {swap_with_last(x, axis, kUser)}), axis, kUser);
}

/// The number of spatial axes of a window, a filter or a list of factors.
int spatial_rank(int64_t count, std::string_view what) {
  require(count >= 1 && count <= 3, "{} must have 1, 2 or 3 spatial axes, but has {}", what,
          std::max<int64_t>(count, 0));
  return static_cast<int>(count);
}

Ints per_axis(const Ints& given, int rank, std::string_view what) {
  require(given.size() == 1 || std::ssize(given) == rank,
          "expected one number for the {}, or one for each of {} spatial axes, but got {}", what,
          rank, given.size());
  for (const int64_t number : given) {
    require(number > 0, "the {} must be positive, but one is {}", what, number);
  }
  return given.size() == 1 ? Ints(rank, given[0]) : given;
}

bool all_ones(const Ints& numbers) { return numbers == Ints(numbers.size(), 1); }

/// Adds a 1 for the batch and one for the channels. The ops have no one-dimensional form, so a
/// single spatial axis also gets a height of 1.
Ints for_all_axes(Ints spatial) {
  spatial.insert(spatial.begin(), spatial.size() == 1 ? 2 : 1, 1);
  spatial.push_back(1);
  return spatial;
}

core::Attrs window_attrs(const Ints& strides, Padding padding) {
  return {{"strides", for_all_axes(strides)},
          {"padding", padding == Padding::kSame ? "SAME" : "VALID"}};
}

/// The checked operands of a convolution.
struct Convolution {
  Convolution(const Value& data, const Operand& weights, const Ints& given_strides) {
    const DType dtype = core::promoted_dtype(data, weights);
    x = core::to_value(core::GraphBuilder::of(data), data, dtype);
    filter = core::to_value(core::GraphBuilder::of(x), weights, dtype);
    const int axes = core::known_rank(x.shape().has_rank() ? x : filter, "a convolution");
    rank = spatial_rank(axes - 2, "a convolution");
    with_rank(filter.shape(), axes, "the filter");
    strides = per_axis(given_strides, rank, "strides");
  }

  Value x;
  Value filter;
  int rank;
  Ints strides;
};

Value plain_conv(const Value& x, const Value& filter, const Ints& strides, Padding padding) {
  const core::Attrs attrs = window_attrs(strides, padding);
  if (strides.size() > 1)
    return emit(strides.size() == 2 ? "Conv2D" : "Conv3D", {x, filter}, attrs);
  return squeeze(emit("Conv2D", {expand_dims(x, 1), expand_dims(filter, 0)}, attrs), {1});
}

/// TensorFlow's CPU kernels cannot differentiate a dilated convolution. So each set of elements
/// that lie a dilation apart becomes an image of its own, for a plain convolution.
Value dilated_conv(const Convolution& conv, const Ints& dilations, Padding padding) {
  Extents margins;
  Extents crops;
  Extents result{Extent(conv.x, 0)};
  for (int axis = 0; axis < conv.rank; ++axis) {
    const int64_t stride = conv.strides[axis];
    const int64_t dilation = dilations[axis];
    const Extent length(conv.x, axis + 1);
    const Extent span = (Extent(conv.filter, axis) - 1) * dilation + 1;
    const Extent margin = padding == Padding::kSame
                              ? ((length.parts_of(stride) - 1) * stride + span - length).at_least(0)
                              : 0;
    const Extent padded = length + margin;
    const Extent positions = padded - span + 1;
    require(!positions.is_known() || positions.number() >= 0,
            "the dilated filter spans {} elements of an axis that has {}", span.number(),
            length.number());
    const Extent filler = padded.parts_of(dilation) * dilation - padded;
    const Extent before = margin / 2;
    margins.insert(margins.end(), {before, margin - before + filler});
    crops.insert(crops.end(), {0, filler});
    result.push_back(positions.parts_of(stride));
  }
  result.emplace_back(conv.filter, -1);

  const Value images = emit("SpaceToBatchND", {conv.x, dilations, to_pairs(margins)});
  Value y = plain_conv(images, conv.filter, Ints(conv.rank, 1), Padding::kValid);
  y = emit("BatchToSpaceND", {y, dilations, to_pairs(crops)});
  if (!all_ones(conv.strides)) {
    std::vector<Index> subscript{Slice{}};
    for (const int64_t stride : conv.strides) subscript.emplace_back(Slice{.step = stride});
    y = slice(y, subscript);
  }
  return core::with_shape(y, to_shape(result));
}

Value plain_pool(const std::string& op, const Value& x, const Ints& window, const Ints& strides,
                 Padding padding) {
  core::Attrs attrs = window_attrs(strides, padding);
  attrs.set("ksize", for_all_axes(window));
  if (window.size() == 1) return squeeze(emit(op, {expand_dims(x, 1)}, attrs), {1});
  return emit(window.size() == 2 ? op : op + "3D", {x}, attrs);
}

/// TensorFlow pools no float64 volumes. Pooling each plane and then across the planes is the same.
Value pool_by_planes(const std::string& op, const Value& x, const Ints& window, const Ints& strides,
                     Padding padding) {
  const Extents in = core::extents_of(x, 5);
  const Value planes = plain_pool(op, reshape_to(x, {in[0] * in[1], in[2], in[3], in[4]}),
                                  {window[1], window[2]}, {strides[1], strides[2]}, padding);
  const Extent height(planes, 1);
  const Extent width(planes, 2);
  const Value y = plain_pool(op, reshape_to(planes, {in[0], in[1], height * width, in[4]}),
                             {window[0], 1}, {strides[0], 1}, padding);
  return reshape_to(y, {in[0], Extent(y, 1), height, width, in[4]});
}

Value pool(const std::string& op, const Value& x, const Ints& sizes, const PoolOptions& options) {
  const int rank = spatial_rank(std::ssize(sizes), "the window");
  with_rank(x.shape(), rank + 2, "the input of this window");
  const Ints window = per_axis(sizes, rank, "window's sizes");
  const Ints strides =
      options.strides.empty() ? window : per_axis(options.strides, rank, "strides");
  return rank == 3 && x.dtype() == f64 ? pool_by_planes(op, x, window, strides, options.padding)
                                       : plain_pool(op, x, window, strides, options.padding);
}

}  // namespace

Value relu(const Value& x) { return emit("Relu", {x}); }
Value relu6(const Value& x) { return emit("Relu6", {x}); }
Value elu(const Value& x) { return emit("Elu", {x}); }
Value selu(const Value& x) { return emit("Selu", {x}); }
Value gelu(const Value& x) { return 0.5 * x * (1 + erf(x / std::numbers::sqrt2)); }
Value silu(const Value& x) { return x * sigmoid(x); }
Value softplus(const Value& x) { return emit("Softplus", {x}); }

Value leaky_relu(const Value& x, double negative_slope) {
  // The op holds its slope as a float32.
  if (x.dtype() == f64) return where(x > 0, x, x * negative_slope);
  return emit("LeakyRelu", {x}, {{"alpha", static_cast<float>(negative_slope)}});
}

Value softmax(const Value& logits, int64_t axis) { return along_axis("Softmax", logits, axis); }

Value log_softmax(const Value& logits, int64_t axis) {
  return along_axis("LogSoftmax", logits, axis);
}

Value cross_entropy(const Value& logits, const Operand& labels) {
  const DType given = OperandParts(labels).dtype();
  const bool is_sparse = kInteger.contains(given);
  const DType dtype = !is_sparse ? logits.dtype() : given == i32 ? i32 : i64;
  const Value targets = core::to_value(core::GraphBuilder::of(logits), labels, dtype);
  const Shape examples = subshape(with_rank_at_least(logits.shape(), 1, "the logits"), 0, -1);
  require(compatible(targets.shape(), is_sparse ? examples : logits.shape()),
          "labels of {} do not suit logits of the shape {}", describe(given, targets.shape()),
          logits.shape());
  const std::string_view op =
      is_sparse ? "SparseSoftmaxCrossEntropyWithLogits" : "SoftmaxCrossEntropyWithLogits";
  if (logits.shape().rank() == 2) return emit(op, {logits, targets});

  const Operand rows = core::to_operand({-1, Extent(logits, -1)});
  const Value losses = emit(op, {emit("Reshape", {logits, rows}),
                                 emit("Reshape", {targets, is_sparse ? Ints{-1} : rows})});
  return core::with_shape(reshape(losses, slice(shape_of(logits), {Slice{.stop = -1}})), examples);
}

Value dropout(const Value& x, const Operand& rate, const DropoutOptions& options) {
  require(kFloating.contains(x.dtype()), "dropout needs floating-point numbers, not {}", x.dtype());
  if (const Tensor& known = OperandParts(rate).tensor; known.is_valid()) {
    const Tensor rates = cast(known, f64);
    for (const double number : rates.values<double>()) {
      require(number >= 0 && number < 1, "a dropout rate must be in [0, 1), but is {}", number);
    }
  }
  const Value dropped = core::to_value(core::GraphBuilder::of(x), rate, x.dtype());
  const Value drawn = random_uniform(shape_of(x), {.dtype = x.dtype(), .seed = options.seed});
  return core::with_shape(where(drawn >= dropped, x / (1 - dropped), 0), x.shape());
}

Value conv(const Value& x, const Operand& filter, const ConvOptions& options) {
  const Convolution conv(x, filter, options.strides);
  const Ints dilations = per_axis(options.dilations, conv.rank, "dilations");
  return all_ones(dilations) ? plain_conv(conv.x, conv.filter, conv.strides, options.padding)
                             : dilated_conv(conv, dilations, options.padding);
}

Value conv_transpose(const Value& x, const Operand& filter, const ConvTransposeOptions& options) {
  const Convolution conv(x, filter, options.strides);
  merge_dims(conv.x.shape()[-1], conv.filter.shape()[-1],
             "the input's channels and the filter's last axis");
  Extents result{Extent(conv.x, 0)};
  for (int axis = 0; axis < conv.rank; ++axis) {
    const int64_t stride = conv.strides[axis];
    Extent length = Extent(conv.x, axis + 1) * stride;
    if (options.padding == Padding::kValid) {
      length = length + (Extent(conv.filter, axis) - stride).at_least(0);
    }
    result.push_back(length);
  }
  result.emplace_back(conv.filter, -2);

  const Shape shape = to_shape(result);
  const bool is_row = conv.rank == 1;
  if (is_row) result.insert(result.begin() + 1, 1);
  const Value y = emit(conv.rank == 3 ? "Conv3DBackpropInputV2" : "Conv2DBackpropInput",
                       {to_operand(result), is_row ? expand_dims(conv.filter, 0) : conv.filter,
                        is_row ? expand_dims(conv.x, 1) : conv.x},
                       window_attrs(conv.strides, options.padding));
  return core::with_shape(is_row ? squeeze(y, {1}) : y, shape);
}

Value max_pool(const Value& x, const Ints& window, const PoolOptions& options) {
  return pool("MaxPool", x, window, options);
}

Value avg_pool(const Value& x, const Ints& window, const PoolOptions& options) {
  return pool("AvgPool", x, window, options);
}

Value upsample(const Value& x, const Ints& factors) {
  const int rank = spatial_rank(std::ssize(factors), "upsampling");
  per_axis(factors, rank, "factors");
  Value y = core::with_shape(x, with_rank(x.shape(), rank + 2, "the input of these factors"));
  for (int axis = rank; axis > 0; --axis) y = repeat(y, factors[axis - 1], axis);
  return y;
}

}  // namespace tenon
