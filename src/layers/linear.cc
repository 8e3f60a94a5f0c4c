// Layers that are one product with their weights.
#include "layers/shaping.h"
#include "ops/emit/emit.h"
#include "ops/emit/extent.h"
#include "tenon/array.h"
#include "tenon/indexing.h"
#include "tenon/layers.h"
#include "tenon/math.h"
#include "tensor/dtypes.h"

namespace tenon {
namespace {

Ints for_each_axis(const Ints& given, int rank, std::string_view what) {
  require(given.size() == 1 || std::ssize(given) == rank,
          "expected one number for the {}, or one for each of {} spatial axes, but got {}", what,
          rank, given.size());
  require(std::ranges::min(given) > 0, "the {} must be positive", what);
  return given.size() == 1 ? Ints(rank, given[0]) : given;
}

/// The op takes only equal strides, and TensorFlow's ignores its dilations. A filter with zeros
/// between its elements and a slice of the result do the same.
Value general_depthwise_conv(Value x, Value filter, const Ints& strides, const Ints& dilations,
                             Padding padding) {
  core::Extents margins{0, 0};
  for (int axis = 0; axis < 2; ++axis) {
    filter = core::dilate_filter(filter, axis, dilations[axis]);
    const core::Extent length(x, axis + 1);
    const core::Extent covered =
        (length.parts_of(strides[axis]) - 1) * strides[axis] + core::Extent(filter, axis);
    const core::Extent margin = (covered - length).at_least(0);
    margins.insert(margins.end(), {margin / 2, margin - margin / 2});
  }
  margins.insert(margins.end(), {0, 0});
  if (padding == Padding::kSame) {
    x = core::with_shape(core::emit("Pad", {x, core::to_pairs(margins)}),
                         {x.shape()[0], kUnknown, kUnknown, x.shape()[3]});
  }
  return slice(depthwise_conv(x, filter),
               {Slice{}, Slice{.step = strides[0]}, Slice{.step = strides[1]}});
}

}  // namespace

Value dense(const Value& x, const Value& kernel, const Value& bias) {
  with_rank(kernel.shape(), 2, "a dense layer's kernel");
  with_rank_at_least(x.shape(), 1, "a dense layer's input");
  const Value y = matmul(x, kernel);
  if (!bias.is_valid()) return y;
  return y.shape().rank() == 2 ? core::emit("BiasAdd", {y, bias}) : y + bias;
}

Value embedding(const Value& ids, const Value& table) {
  return core::emit("GatherV2", {table, kIndex.contains(ids.dtype()) ? ids : cast(ids, i32), 0});
}

Value depthwise_conv(const Value& x, const Value& filter, const ConvOptions& options) {
  const int rank = core::known_rank(filter, "a depthwise convolution") - 2;
  require(rank == 1 || rank == 2, "a depthwise filter must have 1 or 2 spatial axes");
  with_rank(x.shape(), rank + 2, "the input of this filter");
  const Ints strides = for_each_axis(options.strides, rank, "strides");
  const Ints dilations = for_each_axis(options.dilations, rank, "dilations");
  if (rank == 1) {
    return squeeze(depthwise_conv(expand_dims(x, 1), expand_dims(filter, 0),
                                  {strides, options.padding, {1, dilations[0]}}),
                   {1});
  }
  if (strides[0] != strides[1] || dilations != Ints{1, 1}) {
    return general_depthwise_conv(x, filter, strides, dilations, options.padding);
  }
  return core::emit("DepthwiseConv2dNative", {x, filter},
                    {{"strides", Ints{1, strides[0], strides[1], 1}},
                     {"padding", options.padding == Padding::kSame ? "SAME" : "VALID"}});
}

Value grouped_conv(const Value& x, const Value& filter, int64_t groups,
                   const ConvOptions& options) {
  if (groups == 1) return conv(x, filter, options);
  const Shape& shape = filter.shape();
  require(shape.is_known() && shape.rank() > 2, "a grouped convolution needs its filter's shape");
  require(groups > 0 && groups <= shape[-1] && shape[-1] % groups == 0,
          "{} channels do not make {} groups", shape[-1], groups);
  if (shape[-2] == 1 && shape.rank() <= 4) {
    return depthwise_conv(
        x, reshape(filter, concat(subshape(shape, 0, -2), {groups, shape[-1] / groups})), options);
  }
  const std::vector<Value> filters = split(filter, groups, -1);
  std::vector<Value> parts = split(x, groups, -1);
  for (int64_t i = 0; i < groups; ++i) parts[i] = conv(parts[i], filters[i], options);
  return concatenate(parts, -1);
}

}  // namespace tenon
