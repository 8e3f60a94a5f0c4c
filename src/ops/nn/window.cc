#include "ops/nn/window.h"

#include <algorithm>

#include "base/text.h"
#include "kernels/transpose.h"

namespace tenon::core {
namespace {

using kernels::Window;
using kernels::WindowAxis;

constexpr int kWindowRank = 3;

// Two entries for each axis of the image, or none unless the padding is explicit.
std::span<const int64_t> explicit_paddings(const OpContext& op, ImageLayout layout) {
  const AttrValue* attr = op.node().find_attr("explicit_paddings");
  const std::span<const int64_t> pads = attr ? attr->get<Ints>() : std::span<const int64_t>();
  if (op.attr<std::string>("padding") != "EXPLICIT") {
    require(pads.empty(), "explicit_paddings must be empty unless the padding is EXPLICIT");
    return pads;
  }
  const std::string text = bracketed(pads);
  require(std::ssize(pads) == 2 * layout.rank(), "explicit_paddings {} must have {} entries", text,
          2 * layout.rank());
  require(std::ranges::min(pads) >= 0, "explicit_paddings {} must not be negative", text);
  for (const int axis : {0, layout.channel_axis()}) {
    require(pads[2 * axis] == 0 && pads[2 * axis + 1] == 0,
            "explicit_paddings {} must not pad the batch or the channels", text);
  }
  return pads;
}

// The distance that a window spans, from its first tap to its last.
int64_t extent(const WindowAxis& axis) {
  if (axis.size == kUnknown) return kUnknown;
  return add_dims(multiply_dims(axis.size - 1, axis.dilation), 1);
}

void pad_to_same(WindowAxis& axis) {
  if (axis.input == kUnknown || axis.stride == kUnknown) return;
  axis.output = ceil_div(axis.input, axis.stride);
  if (add_dims(axis.input, extent(axis)) == kUnknown) return;
  const int64_t reach = (axis.output - 1) * axis.stride + extent(axis);
  axis.pad_before = std::max<int64_t>(reach - axis.input, 0) / 2;
}

void pad_by(WindowAxis& axis, int64_t before, int64_t after) {
  axis.pad_before = before;
  const int64_t padded = add_dims(axis.input, add_dims(before, after));
  const int64_t reach = add_dims(padded, axis.stride);
  if (reach == kUnknown || axis.size == kUnknown) return;
  // As in TensorFlow, a window that overhangs by less than two strides gives an empty result.
  axis.output = (reach - extent(axis)) / axis.stride;
  require(axis.output >= 0, "a window that spans {} does not fit in a padded input of size {}",
          extent(axis), padded);
}

Ints to_channels_last(ImageLayout layout) {
  return layout.spatial_rank == 2 ? Ints{0, 2, 3, 1} : Ints{0, 2, 3, 4, 1};
}

Ints to_channels_first(ImageLayout layout) {
  return layout.spatial_rank == 2 ? Ints{0, 3, 1, 2} : Ints{0, 4, 1, 2, 3};
}

}  // namespace

Ints ImageLayout::spatial_entries(std::span<const int64_t> list, std::string_view name) const {
  if (std::ssize(list) != rank()) fail("{} {} must have {} entries", name, bracketed(list), rank());
  if (std::ranges::min(list) <= 0) fail("{} {} must be positive", name, bracketed(list));
  if (list[0] != 1 || list[channel_axis()] != 1) {
    fail(Code::kUnimplemented, "{} {} must be 1 for the batch and the channels", name,
         bracketed(list));
  }
  const auto spatial = list.subspan(spatial_axis(0), spatial_rank);
  return {spatial.begin(), spatial.end()};
}

Shape ImageLayout::output_shape(const Window& window, int64_t channels) const {
  Shape shape = unknown_dims(rank());
  shape.set(0, window.batch);
  shape.set(channel_axis(), channels);
  for (int i = 0; i < spatial_rank; ++i) {
    shape.set(spatial_axis(i), window.axes[kWindowRank - spatial_rank + i].output);
  }
  return shape;
}

ImageLayout image_layout(const OpContext& op) {
  const AttrValue* attr = op.node().find_attr("data_format");
  if (attr == nullptr) return {};
  const auto& format = attr->get<std::string>();
  if (format != "NHWC" && format != "NCHW" && format != "NDHWC" && format != "NCDHW") {
    fail(Code::kUnimplemented, "the data format {} is not supported", format);
  }
  return {.spatial_rank = static_cast<int>(format.size()) - 2, .channels_first = format[1] == 'C'};
}

Window slide_window(const OpContext& op, const Shape& input, const WindowSteps& steps) {
  const ImageLayout layout = image_layout(op);
  const Shape image = with_rank(input, layout.rank(), "the input");
  const std::span<const int64_t> pads = explicit_paddings(op, layout);
  const bool is_same = op.attr<std::string>("padding") == "SAME";

  Window window{.batch = image[0]};
  int64_t taps = 1;
  for (int i = 0; i < layout.spatial_rank; ++i) {
    const int at = layout.spatial_axis(i);
    if (steps.sizes[i] == 0) fail("the window {} must not be empty", bracketed(steps.sizes));
    taps = multiply_dims(taps, steps.sizes[i]);
    WindowAxis& axis = window.axes[kWindowRank - layout.spatial_rank + i];
    axis = {.input = image[at],
            .output = kUnknown,
            .size = steps.sizes[i],
            .stride = steps.strides[i],
            .dilation = steps.dilations.empty() ? 1 : steps.dilations[i]};
    if (is_same) {
      pad_to_same(axis);
    } else if (pads.empty()) {
      pad_by(axis, 0, 0);
    } else {
      pad_by(axis, pads[2 * at], pads[2 * at + 1]);
    }
  }
  return window;
}

Window slide_window(const OpContext& op, const Shape& input, std::span<const int64_t> sizes) {
  const ImageLayout layout = image_layout(op);
  const Ints strides = layout.spatial_entries(op.attr<Ints>("strides"), "strides");
  const AttrValue* attr = op.node().find_attr("dilations");
  const Ints dilations = attr ? layout.spatial_entries(attr->get<Ints>(), "dilations") : Ints();
  return slide_window(op, input, {.sizes = sizes, .strides = strides, .dilations = dilations});
}

Tensor channels_last_input(Run& op, int input, ImageLayout layout) {
  const Tensor& images = op.input(input);
  if (!layout.channels_first) return images;
  const Ints order = to_channels_last(layout);
  Tensor moved = op.temporary(images.dtype(), kernels::permuted(images.shape(), order));
  kernels::transpose(images, order, moved, op.threads());
  return moved;
}

void write_channels_last(Run& op, int output, ImageLayout layout,
                         FunctionRef<void(Tensor&)> compute) {
  if (!layout.channels_first) return compute(op.output(output));
  Tensor moved = op.temporary(op.output_dtype(output),
                              kernels::permuted(op.output_shape(output), to_channels_last(layout)));
  compute(moved);
  kernels::transpose(moved, to_channels_first(layout), op.output(output), op.threads());
}

}  // namespace tenon::core
