// Ops that move blocks of space into the batch or the channels, and back. Each is a transpose of
// the tensor with its spatial axes split in two.
#include <algorithm>

#include "ops/array/margins.h"
#include "ops/vjp_tools.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

/// `size / divisor`, which must be whole. `what` names the size.
int64_t divide_evenly(int64_t size, int64_t divisor, std::string_view what) {
  if (size == kUnknown) return kUnknown;
  require(size % divisor == 0, "{}, {}, must be a multiple of {}", what, size, divisor);
  return size / divisor;
}

int64_t block_size(const OpContext& op) {
  const auto size = op.attr<int64_t>("block_size");
  require(size >= 2, "block_size must be at least 2, but is {}", size);
  return size;
}

/// The parameters of a move between space and batch.
struct Blocks {
  Ints sizes;       // For each spatial axis.
  Margins margins;  // For every axis.
  int64_t volume = 1;
};

/// Nothing if they are not known. The ops that lack the block_shape input have two spatial axes.
std::optional<Blocks> read_blocks(const OpContext& op, std::string_view margins_name) {
  const bool is_general = op.input_count() == 3;
  const int margins_input = op.input_count() - 1;
  const int64_t count = margin_count(
      op, margins_input, is_general ? vector_length(op, 1, "block_shape") : 2, margins_name);
  if (!is_general) with_rank(op.shape(0), 4, "the input");
  const std::optional<Ints> sizes = is_general ? op.ints(1) : Ints(2, block_size(op));
  const std::optional<Margins> margins = read_margins(op, margins_input, margins_name);
  if (!sizes || !margins || !op.shape(0).has_rank()) return std::nullopt;
  require(count < op.shape(0).rank(), "the shape {} lacks a batch axis and {} spatial ones",
          op.shape(0), count);

  Blocks blocks{*sizes, Margins(op.shape(0).rank())};
  std::ranges::copy(*margins, blocks.margins.begin() + 1);
  for (const int64_t size : blocks.sizes) {
    require(size > 0, "a block's size must be positive, but is {}", size);
    blocks.volume = multiply_dims(blocks.volume, size);
  }
  return blocks;
}

/// The elements of a tensor of whole blocks, in the order that they have in the batched form.
Layout batched_layout(const Shape& space, const Ints& block) {
  const int count = static_cast<int>(block.size());
  Shape split{space[0]};
  Ints order(2 * count + 2, 0);
  for (int i = 0; i < count; ++i) {
    split = concat(split, {space[i + 1] / block[i], block[i]});
    order[i] = 2 * i + 2;
    order[count + 1 + i] = 2 * i + 1;
  }
  order.back() = split.rank();
  split.push_back(subshape(space, count + 1).element_count());
  return Layout(split).permute(order);
}

/// All of a tensor that has the same sizes as `layout`.
Layout dense_like(const Layout& layout) {
  Shape shape;
  for (const Layout::Axis& axis : layout.axes()) shape.push_back(axis.size);
  return Layout(shape);
}

void infer_space_to_batch(Infer& op) {
  const std::optional<Blocks> blocks = read_blocks(op, "the paddings");
  if (!blocks) return op.set_output(0, unknown_dims(op.shape(0).rank()));
  Shape shape = padded_shape(op.shape(0), blocks->margins);
  shape.set(0, multiply_dims(shape[0], blocks->volume));
  for (int axis = 1; const int64_t size : blocks->sizes) {
    shape.set(axis, divide_evenly(shape[axis], size, "the size of a padded axis"));
    ++axis;
  }
  op.set_output(0, std::move(shape));
}

void run_space_to_batch(Run& op) {
  const auto& [pad, zero, to_batch] = op.prepared([&] {
    const Blocks blocks = *read_blocks(op, "the paddings");
    const ConstantPad padding(op.shape(0), blocks.margins);
    return std::tuple(padding, Tensor(op.dtype(0), {}),
                      StridedCopy(batched_layout(padding.output_shape(), blocks.sizes)));
  });
  if (pad.output_shape() == op.shape(0)) return select_into(op, 0, op.input(0), to_batch);
  Tensor padded = op.temporary(op.dtype(0), pad.output_shape());
  pad(op.input(0), zero, padded, op.threads());
  select_into(op, 0, padded, to_batch);
}

Shape uncropped_shape(const OpContext& op, const Blocks& blocks) {
  Shape shape = op.shape(0);
  shape.set(0, divide_evenly(shape[0], blocks.volume, "the batch size"));
  for (int axis = 1; const int64_t size : blocks.sizes) {
    shape.set(axis, multiply_dims(shape[axis], size));
    ++axis;
  }
  return shape;
}

void infer_batch_to_space(Infer& op) {
  const std::optional<Blocks> blocks = read_blocks(op, "the crops");
  op.set_output(0, blocks ? cropped_shape(uncropped_shape(op, *blocks), blocks->margins)
                          : unknown_dims(op.shape(0).rank()));
}

void run_batch_to_space(Run& op) {
  const auto& [shape, to_space, crop] = op.prepared([&] {
    const Blocks blocks = *read_blocks(op, "the crops");
    const Shape uncropped = uncropped_shape(op, blocks);
    const Layout batched = batched_layout(uncropped, blocks.sizes);
    return std::tuple(uncropped, StridedCopy(dense_like(batched), batched),
                      StridedCopy(interior(uncropped, blocks.margins)));
  });
  if (shape == op.output_shape(0)) return to_space(op.input(0), op.output(0), op.threads());
  Tensor space = op.temporary(op.dtype(0), shape);
  to_space(op.input(0), space, op.threads());
  select_into(op, 0, space, crop);
}

/// Where an image keeps its axes. The width follows the height.
struct ImageAxes {
  int height;
  int channels;
};

ImageAxes image_axes(const OpContext& op) {
  const auto& format = op.attr<std::string>("data_format");
  if (format == "NCHW_VECT_C") fail(Code::kUnimplemented, "NCHW_VECT_C is not supported");
  return format == "NHWC" ? ImageAxes{1, 3} : ImageAxes{2, 1};
}

void infer_space_to_depth(Infer& op) {
  const auto [height, channels] = image_axes(op);
  const int64_t block = block_size(op);
  Shape shape = with_rank(op.shape(0), 4, "the input");
  shape.set(height, divide_evenly(shape[height], block, "the height"));
  shape.set(height + 1, divide_evenly(shape[height + 1], block, "the width"));
  shape.set(channels, multiply_dims(shape[channels], multiply_dims(block, block)));
  op.set_output(0, std::move(shape));
}

Layout space_to_depth_layout(const OpContext& op) {
  const Shape& in = op.shape(0);
  const int64_t block = block_size(op);
  if (image_axes(op).channels == 3) {
    return Layout(Shape{in[0], in[1] / block, block, in[2] / block, block, in[3]})
        .permute(Ints{0, 1, 3, 2, 4, 5});
  }
  return Layout(Shape{in[0], in[1], in[2] / block, block, in[3] / block, block})
      .permute(Ints{0, 3, 5, 1, 2, 4});
}

void infer_depth_to_space(Infer& op) {
  const auto [height, channels] = image_axes(op);
  const int64_t block = block_size(op);
  Shape shape = with_rank(op.shape(0), 4, "the input");
  shape.set(height, multiply_dims(shape[height], block));
  shape.set(height + 1, multiply_dims(shape[height + 1], block));
  shape.set(channels, divide_evenly(shape[channels], multiply_dims(block, block), "the depth"));
  op.set_output(0, std::move(shape));
}

Layout depth_to_space_layout(const OpContext& op) {
  const Shape& in = op.shape(0);
  const int64_t block = block_size(op);
  if (image_axes(op).channels == 3) {
    return Layout(Shape{in[0], in[1], in[2], block, block, in[3] / block / block})
        .permute(Ints{0, 1, 3, 2, 4, 5});
  }
  return Layout(Shape{in[0], block, block, in[1] / block / block, in[2], in[3]})
      .permute(Ints{0, 3, 4, 1, 5, 2});
}

// Axis 0 of the result of SpaceToBatchND runs through the images once for each place in a block.

int64_t places_in_block(const Vmap& op) {
  const std::optional<Ints> block = known_ints(op.shared(1));
  batch_only_if(block.has_value());
  int64_t places = 1;
  for (const int64_t size : *block) places = multiply_dims(places, size);
  batch_only_if(places > 0);
  return places;
}

void vmap_space_to_batch(Vmap& op) {
  const Extent images(op.batched(0), 1);
  Value y = op.emit_with({{0, merge_axes(op.batched(0))}})[0];
  y = split_axis(split_axis(y, 0, places_in_block(op), op.size() * images), 1, op.size(), images);
  op.set_output(0, merge_axes(with_axis_moved(y, 1, 0), 1));
}

void vmap_batch_to_space(Vmap& op) {
  const int64_t places = places_in_block(op);
  const Extent images = Extent(op.batched(0), 1) / places;
  const Value x = with_axis_moved(split_axis(op.batched(0), 1, places, images), 1, 0);
  const Value y = op.emit_with({{0, merge_axes(merge_axes(x))}})[0];
  op.set_output(0, split_axis(y, 0, op.size(), images));
}

}  // namespace

void register_block_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "SpaceToBatch(input: T, paddings: Tpaddings) -> (output: T) "
                 "where T: type, Tpaddings: index = int32, block_size: int",
       .infer = infer_space_to_batch,
       .run = run_space_to_batch,
       .vjp = [](Vjp& op) { transpose_as(op, "BatchToSpace"); }},
      {.schema = "SpaceToBatchND(input: T, block_shape: Tblock_shape, paddings: Tpaddings) -> "
                 "(output: T) where T: type, Tblock_shape: index = int32, Tpaddings: index = int32",
       .infer = infer_space_to_batch,
       .run = run_space_to_batch,
       .vjp = [](Vjp& op) { transpose_as(op, "BatchToSpaceND"); },
       .vmap = vmap_space_to_batch},
      {.schema = "BatchToSpace(input: T, crops: Tidx) -> (output: T) "
                 "where T: type, block_size: int, Tidx: index = int32",
       .infer = infer_batch_to_space,
       .run = run_batch_to_space,
       .vjp = [](Vjp& op) { transpose_as(op, "SpaceToBatch"); }},
      {.schema = "BatchToSpaceND(input: T, block_shape: Tblock_shape, crops: Tcrops) -> "
                 "(output: T) where T: type, Tblock_shape: index = int32, Tcrops: index = int32",
       .infer = infer_batch_to_space,
       .run = run_batch_to_space,
       .vjp = [](Vjp& op) { transpose_as(op, "SpaceToBatchND"); },
       .vmap = vmap_batch_to_space},
      {.schema = "SpaceToDepth(input: T) -> (output: T) where T: type, block_size: int, "
                 "data_format: 'NHWC' | 'NCHW' | 'NCHW_VECT_C' = 'NHWC'",
       .infer = infer_space_to_depth,
       .run = run_selection<space_to_depth_layout>,
       .vjp = [](Vjp& op) { transpose_as(op, "DepthToSpace"); },
       .vmap = vmap_merged_axis},
      {.schema = "DepthToSpace(input: T) -> (output: T) where T: type, block_size: int, "
                 "data_format: 'NHWC' | 'NCHW' | 'NCHW_VECT_C' = 'NHWC'",
       .infer = infer_depth_to_space,
       .run = run_selection<depth_to_space_layout>,
       .vjp = [](Vjp& op) { transpose_as(op, "SpaceToDepth"); },
       .vmap = vmap_merged_axis},
  });
}

}  // namespace tenon::core
