// General dots and convolutions, in the forms that fusion knows.
#include <algorithm>

#include "transforms/stablehlo/operations.h"

namespace tenon::core::hlo {
namespace {

/// TensorFlow multiplies no integers narrower than int32. Their sums wrap around alike.
DType product_dtype(DType dtype) {
  return !kInexact.contains(dtype) && element_size(dtype) < 4 ? i32 : dtype;
}

/// Whether `x` is more likely than `other` to be a weight, which a product wants on its right.
bool is_steadier(const Array& x, const Array& other) {
  const auto steadiness = [](const Array& y) {
    return (producer_of(y.data).op == "Const" ? 1 : 0) + (shape_for(y.sizes).is_known() ? 1 : 0);
  };
  return steadiness(x) > steadiness(other);
}

/// A product of every row of `left`, whatever axes those span, with one matrix.
Array dot_with_matrix(const Array& left, const Array& right, const Ints& left_summed,
                      const Ints& right_summed) {
  const Ints rows = other_axes(left.rank(), left_summed);
  const Ints columns = other_axes(right.rank(), right_summed);
  const Size depth = product(pick(right.sizes, right_summed));
  const Size width = product(pick(right.sizes, columns));
  const Sizes outer = rows.empty() ? Sizes{1} : pick(left.sizes, rows);
  const Value a = dense(reshape(transpose(left, chain(rows, left_summed)), chain(outer, {depth})));
  const Value b = dense(reshape(transpose(right, chain(right_summed, columns)), {depth, width}));
  const Value result = op(outer.size() == 1 ? "MatMul" : "BatchMatMulV2", {a, b});
  return reshape(Array::of(result, chain(outer, {width})),
                 chain(pick(left.sizes, rows), pick(right.sizes, columns)));
}

Array dot_batches(const Array& left, const Array& right, const DotAxes& axes) {
  const Ints rows = other_axes(left.rank(), chain(axes.left_batch, axes.left_summed));
  const Ints columns = other_axes(right.rank(), chain(axes.right_batch, axes.right_summed));
  const auto matrices = [](const Array& x, const Ints& batch, const Ints& down,
                           const Ints& across) {
    const Sizes matrix{product(pick(x.sizes, down)), product(pick(x.sizes, across))};
    return reshape(transpose(x, chain(chain(batch, down), across)),
                   chain(pick(x.sizes, batch), matrix));
  };
  const Array a = matrices(left, axes.left_batch, rows, axes.left_summed);
  const Array b = matrices(right, axes.right_batch, axes.right_summed, columns);
  Sizes sizes = a.sizes;
  sizes.back() = b.sizes.back();
  const Array result = Array::of(op("BatchMatMulV2", {dense(a), dense(b)}), sizes);
  return reshape(result,
                 chain(pick(left.sizes, chain(axes.left_batch, rows)), pick(right.sizes, columns)));
}

/// Images and a filter with TensorFlow's order of axes, of which two or three are spatial.
struct Layer {
  Array images;
  Array filter;
  Ints strides;
  Ints dilations;
  Padding padding;
  int64_t groups;
  Target target;

  int64_t spatial_rank() const { return std::ssize(strides); }
  bool spreads_images() const { return padding.between != Sizes(spatial_rank(), 0); }
};

template <class T>
std::vector<T> framed(const std::vector<T>& spatial, const T& edge) {
  return chain(chain({edge}, spatial), {edge});
}

Array pad_spatially(const Array& images, const Padding& padding) {
  const Sizes between = padding.between.empty() ? Sizes() : framed<Size>(padding.between, 0);
  return pad(images, like(images, 0),
             {framed<Size>(padding.low, 0), framed<Size>(padding.high, 0), between});
}

/// Spreading the images out and convolving them is a transposed convolution, which skips the zeros.
/// Its result is that of a padding of one less than the filter, and is then cut or padded.
Array convolve_transposed(const Layer& layer) {
  const Array filter = transpose(reverse(layer.filter, {0, 1}), {0, 1, 3, 2});
  Sizes sizes{layer.images.sizes[0]};
  Padding rest;
  Ints steps;
  for (const int axis : {0, 1}) {
    steps.push_back(layer.padding.between[axis].number("a dilation") + 1);
    sizes.push_back((layer.images.sizes[axis + 1] - 1) * steps.back() + filter.sizes[axis]);
    rest.low.push_back(layer.padding.low[axis] - (filter.sizes[axis] - 1));
    rest.high.push_back(layer.padding.high[axis] - (filter.sizes[axis] - 1));
  }
  sizes.push_back(filter.sizes[2]);
  const Value whole = op("Conv2DBackpropInput", {sizes, dense(filter), dense(layer.images)},
                         {{"strides", framed<int64_t>(steps, 1)}, {"padding", "VALID"}});
  return pad_spatially(Array::of(whole, sizes), rest);
}

Array convolve_layer(Layer layer);

Array convolve_each_group(const Layer& layer) {
  const int64_t last = layer.images.rank() - 1;
  const auto share = [&](const Array& x, int64_t group) {
    const Size length = x.sizes[last] / layer.groups;
    return slice_axis(x, last, length * group, length * (group + 1));
  };
  Arrays parts;
  for (int64_t group = 0; group < layer.groups; ++group) {
    parts.push_back(
        convolve_layer({share(layer.images, group), share(layer.filter, group), layer.strides,
                        layer.dilations, layer.padding, 1, layer.target}));
  }
  return concatenate(parts, last);
}

Array convolve_complex(const Layer& layer) {
  const auto of_parts = [&](std::string_view images, std::string_view filter) {
    Layer real = layer;
    real.images = find_elementwise(images)({layer.images});
    real.filter = find_elementwise(filter)({layer.filter});
    return convolve_layer(real);
  };
  return find_elementwise("complex")({of_parts("real", "real") - of_parts("imag", "imag"),
                                      of_parts("real", "imag") + of_parts("imag", "real")});
}

Array convolve_layer(Layer layer) {
  const int64_t rank = layer.spatial_rank();
  const Ints ones(rank, 1);
  if (kComplex.contains(layer.images.dtype())) return convolve_complex(layer);
  if (rank == 3 && layer.groups > 1) return convolve_each_group(layer);
  if (rank == 2 && layer.spreads_images() && layer.groups == 1 && layer.strides == ones &&
      layer.dilations == ones && kFloating.contains(layer.images.dtype())) {
    return convolve_transposed(layer);
  }
  if (rank == 3 && layer.dilations != ones) {
    // TensorFlow's Conv3D has no dilations on a CPU.
    Padding holes{Sizes(rank + 2, 0), Sizes(rank + 2, 0)};
    for (const int64_t dilation : layer.dilations) holes.between.emplace_back(dilation - 1);
    layer.filter = pad(layer.filter, like(layer.filter, 0), holes);
    layer.dilations = ones;
  }

  bool is_same = !layer.spreads_images();
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Size reach = (layer.filter.sizes[axis] - 1) * layer.dilations[axis] + 1;
    is_same = is_same && is_same_padding(layer.images.sizes[axis + 1], reach, layer.strides[axis],
                                         layer.padding.low[axis], layer.padding.high[axis]);
  }
  is_same = is_same && layer.padding.high != Sizes(rank, 0);
  const Array padded = pad_spatially(layer.images, layer.padding);
  Sizes sizes{padded.sizes[0]};
  for (int64_t axis = 0; axis < rank; ++axis) {
    sizes.push_back(count_windows(padded.sizes[axis + 1], layer.filter.sizes[axis],
                                  layer.strides[axis], layer.dilations[axis]));
  }
  sizes.push_back(layer.filter.sizes.back());

  // TensorFlow's depthwise op ignores dilations on a CPU.
  const bool is_depthwise = layer.groups > 1 && layer.filter.sizes[2] == 1 &&
                            (layer.dilations == ones || layer.target == Target::kTenon) &&
                            layer.strides[0] == layer.strides[1] &&
                            kFloating.contains(padded.dtype());
  if (is_depthwise) {
    const Sizes& own = layer.filter.sizes;
    layer.filter = reshape(layer.filter, {own[0], own[1], layer.groups, own[3] / layer.groups});
  }
  const Value result = op(is_depthwise ? "DepthwiseConv2dNative"
                          : rank == 2  ? "Conv2D"
                                       : "Conv3D",
                          {dense(is_same ? layer.images : padded), dense(layer.filter)},
                          {{"strides", framed<int64_t>(layer.strides, 1)},
                           {"dilations", framed<int64_t>(layer.dilations, 1)},
                           {"padding", is_same ? "SAME" : "VALID"}});
  return Array::of(result, sizes);
}

/// Moves the groups of the batch to the features, where they are groups of those.
Array regroup_batch(const Array& images, int64_t groups) {
  Sizes sizes = images.sizes;
  sizes[0] = sizes[0] / groups;
  Ints order = all_axes(images.rank() + 1);
  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  const Array moved = transpose(reshape(images, chain({groups}, sizes)), order);
  sizes.back() = sizes.back() * groups;
  return reshape(moved, sizes);
}

}  // namespace

Array dot(const Array& left, const Array& right, const DotAxes& axes, DType dtype) {
  require(axes.left_batch.size() == axes.right_batch.size() &&
              axes.left_summed.size() == axes.right_summed.size(),
          "the operands' axes do not pair up");
  const Array a = cast_to(convert(left, dtype), product_dtype(dtype));
  const Array b = cast_to(convert(right, dtype), product_dtype(dtype));
  if (!axes.left_batch.empty()) return cast_to(dot_batches(a, b, axes), dtype);
  if (!is_steadier(left, right)) {
    return cast_to(dot_with_matrix(a, b, axes.left_summed, axes.right_summed), dtype);
  }
  const Array swapped = dot_with_matrix(b, a, axes.right_summed, axes.left_summed);
  Ints order = all_axes(swapped.rank());
  std::rotate(order.begin(), order.begin() + b.rank() - std::ssize(axes.right_summed), order.end());
  return cast_to(transpose(swapped, order), dtype);
}

Array convolve(const Array& input, const Array& kernel, const Convolution& how, DType dtype,
               Target target) {
  const int64_t rank = input.rank() - 2;
  const auto fits = [&](const auto& list) { return std::ssize(list) == rank; };
  require(kernel.rank() == input.rank() && fits(how.strides) && fits(how.kernel_dilations) &&
              fits(how.padding.low) && fits(how.padding.high) && fits(how.padding.between) &&
              how.feature_groups > 0 && how.batch_groups > 0 &&
              std::min(how.feature_groups, how.batch_groups) == 1,
          "the convolution's parameters do not suit its operands");
  const DType working = product_dtype(dtype);
  if (rank > 3 || (!kInexact.contains(working) && (working != i32 || rank > 2))) {
    fail(Code::kUnimplemented, "{} along {} axes", dtype, rank);
  }
  Layer layer{transpose(cast_to(convert(input, dtype), working), how.input_axes),
              transpose(cast_to(convert(kernel, dtype), working), how.kernel_axes),
              how.strides,
              how.kernel_dilations,
              how.padding,
              how.feature_groups * how.batch_groups,
              target};
  if (how.batch_groups > 1) layer.images = regroup_batch(layer.images, how.batch_groups);

  // Missing spatial axes go in front, with length one. Their stride may be any, so it is the
  // last's.
  const int64_t added = std::max<int64_t>(2 - rank, 0);
  Sizes sizes = layer.images.sizes;
  sizes.insert(sizes.begin() + 1, added, 1);
  layer.images = reshape(layer.images, sizes);
  layer.filter = reshape(layer.filter, chain(Sizes(added, 1), layer.filter.sizes));
  layer.strides = chain(Ints(added, rank == 0 ? 1 : how.strides.back()), layer.strides);
  layer.dilations = chain(Ints(added, 1), layer.dilations);
  for (Sizes* amounts : {&layer.padding.low, &layer.padding.high, &layer.padding.between}) {
    amounts->insert(amounts->begin(), added, 0);
  }
  const Array result = convolve_layer(layer);
  sizes = result.sizes;
  sizes.erase(sizes.begin() + 1, sizes.begin() + 1 + added);
  return cast_to(untranspose(reshape(result, sizes), how.output_axes), dtype);
}

}  // namespace tenon::core::hlo
