// From a node's attributes to a sliding window, and between the two layouts of an image.
#pragma once

#include <span>
#include <string_view>

#include "base/function_ref.h"
#include "graph/op_context.h"
#include "kernels/window.h"

namespace tenon::core {

/// Where a batch of images keeps its channels: last, or straight after the batch.
struct ImageLayout {
  int spatial_rank = 2;
  bool channels_first = false;

  int rank() const { return spatial_rank + 2; }
  int channel_axis() const { return channels_first ? 1 : rank() - 1; }
  int spatial_axis(int index) const { return index + (channels_first ? 2 : 1); }

  /// The spatial entries of a list that has one for each axis, such as `strides`. All must be
  /// positive, and those for the batch and the channels must be 1.
  Ints spatial_entries(std::span<const int64_t> list, std::string_view name) const;
  /// The shape of a window's result, in this layout.
  Shape output_shape(const kernels::Window& window, int64_t channels) const;
};

/// What the node's `data_format` names, or NHWC if the op has no such attribute.
ImageLayout image_layout(const OpContext& op);

/// A window's measures, with one entry for each spatial axis. Sizes and strides may be `kUnknown`.
struct WindowSteps {
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;
  std::span<const int64_t> dilations = {};  // All 1 if empty.
};

/// Slides a window over images of the shape `input`, as the node's `data_format`, `padding` and
/// `explicit_paddings` say. The batch, inputs and outputs are `kUnknown` where they are not known.
kernels::Window slide_window(const OpContext& op, const Shape& input, const WindowSteps& steps);
/// The same, with the node's `strides` and, if the op has them, its `dilations`.
kernels::Window slide_window(const OpContext& op, const Shape& input,
                             std::span<const int64_t> sizes);

/// An input with its channels last: the input itself, or a transposed copy.
Tensor channels_last_input(Run& op, int input, ImageLayout layout);
/// Has `compute` fill an uninitialised channels-last tensor, which becomes the output in `layout`.
void write_channels_last(Run& op, int output, ImageLayout layout,
                         FunctionRef<void(Tensor&)> compute);

}  // namespace tenon::core
