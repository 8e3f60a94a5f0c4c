// With a shared filter, the examples are just more images. With a filter for each example, they
// become more channels of a depthwise convolution, or a batch of products with the patches of a
// dense one. A grouped convolution would serve too, but TensorFlow's CPU kernels have no gradient
// for that.
#include "ops/nn/convolution_batching.h"

#include "ops/vmap.h"

namespace tenon::core {
namespace {

constexpr int kChannelAxis = 3;        // Of NHWC images.
constexpr int kFilterChannelAxis = 2;  // Of a filter, the channels that it reads.

void cover_only_nhwc(const Vmap& op) {
  batch_only_if(op.attr<std::string>("data_format") == "NHWC");
}

/// A batched input, with the examples merged into one of their axes.
Value examples_into_axis(const Vmap& op, int input, int axis) {
  return merge_axes(with_axis_moved(op.batched(input), 0, axis), axis);
}

/// The shared sizes in `input`, for a tensor with the examples merged into this axis.
Value sizes_with_examples(const Vmap& op, int input, int axis) {
  Extents factors(op.rank(2), 1);
  factors[axis] = op.size();
  return op.shared(input) * to_operand(factors);
}

/// Applies the op, and takes the examples back out of an axis of its result.
void apply_to_channels(Vmap& op, const Vmap::Inputs& inputs, int axis) {
  const int64_t channels = op.output_shape(0)[axis];
  batch_only_if(channels != kUnknown);
  const Value result = split_axis(op.emit_with(inputs)[0], axis, op.size(), channels);
  op.set_output(0, with_axis_moved(result, axis, 0));
}

/// For each place of the window on input 0, the elements under a filter of this shape.
Value patches_of(const Vmap& op, const Shape& filter) {
  batch_only_if(filter.is_known() && op.shape(0)[kChannelAxis] == filter[kFilterChannelAxis] &&
                op.attr<std::string>("padding") != "EXPLICIT");
  const Attrs attrs{{"ksizes", Ints{1, filter[0], filter[1], 1}},
                    {"strides", op.attr<Ints>("strides")},
                    {"rates", op.attr<Ints>("dilations")},
                    {"padding", op.attr<std::string>("padding")}};
  const Value& images = op.input(0);
  if (!op.is_batched(0)) return emit("ExtractImagePatches", {images}, attrs);
  const Value patches = emit("ExtractImagePatches", {merge_axes(images)}, attrs);
  return split_axis(patches, 0, op.size(), Extent(images, 1));
}

Value contract_patches(const Vmap& op, const Shape& filter, const Value& other,
                       std::string_view rest) {
  const std::string equation = fmt::format("{}nhwk,{}", op.is_batched(0) ? "b" : "", rest);
  return emit("Einsum", {patches_of(op, filter), other}, {{"equation", equation}});
}

}  // namespace

void vmap_convolution(Vmap& op, FilterKind kind) {
  if (!op.is_batched(1)) return batch_as_merged_axis(op, 1);
  cover_only_nhwc(op);
  if (kind == FilterKind::kDepthwise) {
    return apply_to_channels(op,
                             {{0, examples_into_axis(op, 0, kChannelAxis)},
                              {1, examples_into_axis(op, 1, kFilterChannelAxis)}},
                             kChannelAxis);
  }
  const Value matrices = merge_axes(merge_axes(op.input(1), 1), 1);
  op.set_output(0, contract_patches(op, op.shape(1), matrices, "bko->bnhwo"));
}

void vmap_input_gradient(Vmap& op, FilterKind kind) {
  batch_only_if(op.shape(0)[0] == op.rank(2));  // Conv2DBackpropInput also takes just two sizes.
  if (!op.is_batched(1)) return vmap_image_gradient(op);
  cover_only_nhwc(op);
  batch_only_if(kind == FilterKind::kDepthwise);
  apply_to_channels(op,
                    {{0, sizes_with_examples(op, 0, kChannelAxis)},
                     {1, examples_into_axis(op, 1, kFilterChannelAxis)},
                     {2, examples_into_axis(op, 2, kChannelAxis)}},
                    kChannelAxis);
}

void vmap_filter_gradient(Vmap& op, FilterKind kind) {
  // With shared images, the examples' gradients are just more output channels, unless those are in
  // groups.
  const int64_t channels = op.shape(0)[-1];
  if (kind == FilterKind::kDense && !op.is_batched(0) && channels != kUnknown &&
      channels == op.output_shape(0)[-2] && op.attr<std::string>("data_format").ends_with('C')) {
    const int last = op.rank(2) - 1;
    return apply_to_channels(
        op, {{1, sizes_with_examples(op, 1, last)}, {2, examples_into_axis(op, 2, last)}}, last);
  }
  cover_only_nhwc(op);
  if (kind == FilterKind::kDepthwise) {
    return apply_to_channels(op,
                             {{0, examples_into_axis(op, 0, kChannelAxis)},
                              {1, sizes_with_examples(op, 1, kFilterChannelAxis)},
                              {2, examples_into_axis(op, 2, kChannelAxis)}},
                             kFilterChannelAxis);
  }
  const Value matrices = contract_patches(op, op.output_shape(0), op.input(2),
                                          op.is_batched(2) ? "bnhwo->bko" : "nhwo->bko");
  op.set_output(0, reshape(matrices, op.batched_sizes(1)));
}

}  // namespace tenon::core
