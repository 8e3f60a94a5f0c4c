// Resizing images, and cutting crops and patches from them.
#include <cmath>
#include <cstring>

#include "kernels/interpolation.h"
#include "kernels/resize.h"
#include "ops/backward.h"
#include "ops/family.h"
#include "ops/nn/window.h"
#include "ops/vmap.h"

namespace tenon::core {
namespace {

using kernels::PixelAlignment;

// Beyond this, float32 cannot tell neighbouring pixels apart.
constexpr int64_t kLongestSide = int64_t{1} << 24;

Shape checked_images(const Shape& shape, std::string_view what) {
  Shape images = with_rank(shape, 4, what);
  for (const int axis : {1, 2}) {
    require(images[axis] != 0 && images[axis] <= kLongestSide,
            "{} must have sides from 1 to {} pixels, but the shape is {}", what, kLongestSide,
            images);
  }
  return images;
}

/// `images` with the height and width that an input gives.
Shape with_size(const Infer& op, const Shape& images, int input) {
  require(compatible(op.shape(input), {2}),
          "the size must be a height and a width, but has the shape {}", op.shape(input));
  const Shape size = with_rank(op.as_shape(input), 2, "the size");
  return checked_images({images[0], size[0], size[1], images[3]}, "the result");
}

PixelAlignment alignment_of(const OpContext& op) {
  const AttrValue* centres = op.node().find_attr("half_pixel_centers");
  const bool aligns_corners = op.attr<bool>("align_corners");
  if (centres == nullptr || !centres->get<bool>()) {
    return aligns_corners ? PixelAlignment::kCorners : PixelAlignment::kTopLeft;
  }
  require(!aligns_corners, "align_corners and half_pixel_centers cannot both be true");
  return PixelAlignment::kCentres;
}

void infer_resize(Infer& op) {
  alignment_of(op);
  op.set_output(0, with_size(op, checked_images(op.shape(0), "the images"), 1));
}

template <auto kKernel>
void run_resize(Run& op) {
  const PixelAlignment alignment = op.prepared([&] { return alignment_of(op); });
  kKernel(op.input(0), alignment, op.output(0), op.threads());
}

void infer_bilinear_grad(Infer& op) {
  alignment_of(op);
  const Shape gradient = checked_images(op.shape(0), "the gradient");
  op.set_output(0, merge(checked_images(op.shape(1), "the images"),
                         {gradient[0], kUnknown, kUnknown, gradient[3]},
                         "the batch and channels of the images and the gradient"));
}

// Integers are summed in float64, which holds their sums exactly.
template <auto kKernel>
void run_resize_grad(Run& op) {
  const DType dtype = op.output_dtype(0);
  if (kFloating.contains(dtype)) {
    return kKernel(cast(op.input(0), dtype), alignment_of(op), op.output(0), op.threads());
  }
  Tensor sums = op.temporary(DType::kFloat64, op.output_shape(0));
  kKernel(cast(op.input(0), DType::kFloat64), alignment_of(op), sums, op.threads());
  convert_elements(cast(sums, DType::kInt64), op.output(0));
}

Value height_and_width(const Value& images) {
  return stack({size_along(images, 1), size_along(images, 2)});
}

template <bool kIsForward>
void vjp_nearest(Vjp& op) {
  op.set_gradient(
      0, emit_relative(op, kIsForward ? "ResizeNearestNeighborGrad" : "ResizeNearestNeighbor",
                       {op.cotangent(0), height_and_width(op.input(0))}));
}

void vjp_bilinear(Vjp& op) {
  op.set_gradient(0, emit_relative(op, "ResizeBilinearGrad", {op.cotangent(0), op.input(0)}));
}

void vjp_bilinear_grad(Vjp& op) {
  op.set_gradient(0, [&] {
    return emit_relative(op, "ResizeBilinear", {op.cotangent(0), height_and_width(op.input(0))});
  });
  op.set_zero_gradient(1);
}

// A resize acts on each axis as a matrix, which is what it makes of the identity.
void vjp_separable(Vjp& op) {
  const auto matrix = [&](int axis) {
    const Value from = size_along(op.input(0), axis);
    const Value to = size_along(op.output(0), axis);
    const Value identity =
        emit("OneHot", {reshape(emit("Range", {0, from, 1}), Shape{1, -1, 1}), from, 1.0, 0.0});
    return squeeze(emit_relative(op, op.node().op, {identity, emit("Pack", {to, 1})}), {0, 2});
  };
  const Value rows = emit("Einsum", {op.cotangent(0), matrix(1)}, {{"equation", "byxc,yh->bhxc"}});
  const Value images = emit("Einsum", {rows, matrix(2)}, {{"equation", "bhxc,xw->bhwc"}});
  op.set_gradient(0, cast(images, op.input(0).dtype()));
}

void infer_crop_and_resize(Infer& op) {
  Shape images = checked_images(op.shape(0), "the images");
  int64_t count = 0;
  // With no boxes, TensorFlow takes empty tensors of any shape.
  if (op.shape(1).element_count() != 0 || op.shape(2).element_count() > 0) {
    require(compatible(op.shape(1), {kUnknown, 4}),
            "the boxes must have 4 columns, but the shape is {}", op.shape(1));
    count = merge_dims(op.shape(1)[0], with_rank(op.shape(2), 1, "box_ind")[0],
                       "the numbers of boxes and of their indices");
  }
  images.set(0, count);
  op.set_output(0, with_size(op, images, 3));
}

/// The positions at which a box samples one axis of an image.
class CropAxis {
 public:
  /// `begin` and `end` are fractions of the image.
  CropAxis(float begin, float end, int64_t image_size, int64_t crop_size)
      : last_(static_cast<float>(image_size - 1)),
        start_((crop_size > 1 ? begin : (begin + end) / 2) * last_),
        step_(crop_size > 1 ? (end - begin) * last_ / static_cast<float>(crop_size - 1) : 0) {}

  float position(int64_t at) const { return start_ + static_cast<float>(at) * step_; }
  bool contains(float position) const { return position >= 0 && position <= last_; }

 private:
  float last_;
  float start_;
  float step_;
};

kernels::BilinearSample locate_bilinear(const float* image, int64_t width, int64_t channels,
                                        float y, float x) {
  const auto top = static_cast<int64_t>(y);
  const auto left = static_cast<int64_t>(x);
  const float down = y - static_cast<float>(top);
  const float across = x - static_cast<float>(left);
  const float* upper = image + (top * width + left) * channels;
  const float* lower = down > 0 ? upper + width * channels : upper;
  return {upper, lower, across > 0 ? channels : 0, across, down};
}

void sample_nearest(const float* image, int64_t width, int64_t channels, float y, float x,
                    float* out) {
  std::copy_n(image + (std::lround(y) * width + std::lround(x)) * channels, channels, out);
}

void run_crop_and_resize(Run& op) {
  const Tensor images = cast(op.input(0), DType::kFloat32);
  const std::span<const float> boxes = op.input(1).values<float>();
  const std::span<const int32_t> owners = op.input(2).values<int32_t>();
  for (const float edge : boxes) require(std::isfinite(edge), "a box has the coordinate {}", edge);
  for (const int32_t owner : owners) {
    require(owner >= 0 && owner < images.shape()[0], "the box index {} is outside [0, {})", owner,
            images.shape()[0]);
  }
  const int64_t height = images.shape()[1];
  const int64_t width = images.shape()[2];
  const int64_t channels = images.shape()[3];
  const int64_t crop_height = op.output_shape(0)[1];
  const int64_t crop_width = op.output_shape(0)[2];
  const bool is_nearest = op.attr<std::string>("method") == "nearest";
  const auto bilinear = kernels::interpolation_loops().bilinear;
  const float outside = op.attr<float>("extrapolation_value");
  auto* crops = op.output(0).data<float>();

  const double cycles = static_cast<double>(crop_width * (4 * channels + 16));
  op.threads().for_ranges(
      std::ssize(owners) * crop_height, cycles, [&](int64_t begin, int64_t end) {
        float* out = crops + begin * crop_width * channels;
        for (int64_t row = begin; row < end; ++row) {
          const float* box = &boxes[row / crop_height * 4];
          const float* image =
              images.data<float>() + owners[row / crop_height] * height * width * channels;
          const CropAxis vertical(box[0], box[2], height, crop_height);
          const CropAxis horizontal(box[1], box[3], width, crop_width);
          const float y = vertical.position(row % crop_height);
          for (int64_t column = 0; column < crop_width; ++column, out += channels) {
            const float x = horizontal.position(column);
            if (!vertical.contains(y) || !horizontal.contains(x)) {
              std::fill_n(out, channels, outside);
            } else if (is_nearest) {
              sample_nearest(image, width, channels, y, x, out);
            } else {
              bilinear(locate_bilinear(image, width, channels, y, x), channels, out);
            }
          }
        }
      });
}

/// Where the boxes sample one axis of the images. Values have the shape [boxes, samples].
struct CropSamples {
  /// A pixel that contributes, with its weight's slope as the sample moves.
  struct Tap {
    Value pixel, weight, slope;
  };

  std::vector<Tap> taps;
  /// How far each sample moves with the box's two edges, as a vector.
  Value per_begin, per_end;
};

// The arithmetic is that of `CropAxis`, so that both agree on which samples lie inside.
CropSamples crop_samples(const Vjp& op, int axis) {
  const Value begin = emit("GatherV2", {op.input(1), Ints{axis - 1}, 1});
  const Value end = emit("GatherV2", {op.input(1), Ints{axis + 1}, 1});
  const Value last = cast(size_along(op.input(0), axis) - 1, DType::kFloat32);
  const Value count = size_along(op.output(0), axis);
  const Value steps = cast(emit("Range", {0, count, 1}), DType::kFloat32);
  const Value gaps = cast(maximum(count - 1, 1), DType::kFloat32);
  const Value position =
      where(count > 1, begin, (begin + end) / 2) * last + steps * ((end - begin) * last / gaps);
  const Value inside = cast(logical_and(position >= 0, position <= last), DType::kFloat32);
  const auto pixel = [&](const Value& at) { return cast(clip(at, 0, last), DType::kInt32); };
  if (op.attr<std::string>("method") == "nearest") {
    return {{{pixel(floor(position + 0.5)), inside, {}}}, {}, {}};
  }
  const Value below = floor(position);
  const Value weight = (position - below) * inside;
  const Value per_end = where(count > 1, steps / gaps, 0.5) * last;
  return {{{pixel(below), inside - weight, -inside}, {pixel(ceil(position)), weight, inside}},
          last - per_end,
          per_end};
}

void vjp_crop_and_resize(Vjp& op) {
  if (op.attr<std::string>("method") == "nearest") op.set_zero_gradient(1);
  const Value& images = op.input(0);
  const Value dy = op.cotangent(0);
  const CropSamples down = crop_samples(op, 1);
  const CropSamples across = crop_samples(op, 2);
  const Value top = expand_dims(op.input(2), 1) * size_along(images, 1);
  const Value pixel_count = size_along(images, 0) * size_along(images, 1) * size_along(images, 2);
  const auto outer = [](const Value& a, const Value& b) {
    return expand_dims(a, 2) * expand_dims(b, 1);
  };

  std::vector<Operand> of_pixels;
  std::vector<Operand> of_boxes;
  for (const CropSamples::Tap& row : down.taps) {
    for (const CropSamples::Tap& column : across.taps) {
      const Value pixels =
          expand_dims((top + row.pixel) * size_along(images, 2), 2) + expand_dims(column.pixel, 1);
      const Value shares = dy * expand_dims(outer(row.weight, column.weight), 3);
      of_pixels.emplace_back(emit("UnsortedSegmentSum", {shares, pixels, pixel_count}));
      if (!op.needs_gradient(1)) continue;
      const Value table = reshape(images, stack({pixel_count, size_along(images, 3)}));
      const Value pull =
          sum(dy * cast(emit("GatherV2", {table, pixels, 0}), dy.dtype()), {.axes = {3}});
      const Value of_y = sum(pull * outer(row.slope, column.weight), {.axes = {2}});
      const Value of_x = sum(pull * outer(row.weight, column.slope), {.axes = {1}});
      const auto edge = [](const Value& samples, const Value& rate) {
        return sum(samples * rate, {.axes = {1}});
      };
      of_boxes.emplace_back(stack({edge(of_y, down.per_begin), edge(of_x, across.per_begin),
                                   edge(of_y, down.per_end), edge(of_x, across.per_end)},
                                  1));
    }
  }
  op.set_gradient(
      0, [&] { return cast(reshape_like(emit("AddN", of_pixels), images), images.dtype()); });
  op.set_gradient(1, [&] { return emit("AddN", of_boxes); });
}

constexpr OpDef kCropAndResize{
    .schema =
        "CropAndResize(image: T, boxes: float32, box_ind: int32, crop_size: int32) -> "
        "(crops: float32) where T: real, method: 'bilinear' | 'nearest' = 'bilinear', "
        "extrapolation_value: float = 0",
    .infer = infer_crop_and_resize,
    .run = run_crop_and_resize,
    .vjp = vjp_crop_and_resize,
};

kernels::Window patch_window(const OpContext& op) {
  const auto spatial = [&](std::string_view name) {
    return ImageLayout().spatial_entries(op.attr<Ints>(name), name);
  };
  return slide_window(
      op, op.shape(0),
      {.sizes = spatial("ksizes"), .strides = spatial("strides"), .dilations = spatial("rates")});
}

void infer_extract_patches(Infer& op) {
  const kernels::Window window = patch_window(op);
  op.set_output(0,
                ImageLayout().output_shape(window, multiply_dims(window.taps(), op.shape(0)[3])));
}

void run_extract_patches(Run& op) {
  const kernels::Window& window = op.prepared([&] { return patch_window(op); });
  const kernels::WindowAxis& down = window.height();
  const kernels::WindowAxis& across = window.width();
  const int64_t pixel_bytes = op.shape(0)[3] * static_cast<int64_t>(element_size(op.dtype(0)));
  const int64_t patch_bytes = window.taps() * pixel_bytes;
  const std::byte* images = op.input(0).bytes().data();
  std::byte* patches = op.output(0).bytes().data();
  const int64_t count = window.batch * window.output_pixels();
  op.threads().for_ranges(
      count, static_cast<double>(patch_bytes) / 4, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t top = index / window.output_pixels() * down.input;
          const int64_t y = index / across.output % down.output;
          const int64_t x = index % across.output;
          std::byte* patch = patches + index * patch_bytes;
          std::memset(patch, 0, patch_bytes);
          for (int64_t row = down.first_tap(y); row < down.end_tap(y); ++row) {
            for (int64_t tap = across.first_tap(x), last = across.end_tap(x); tap < last; ++tap) {
              const int64_t pixel =
                  (top + down.position(y, row)) * across.input + across.position(x, tap);
              std::memcpy(patch + (row * across.size + tap) * pixel_bytes,
                          images + pixel * pixel_bytes, pixel_bytes);
            }
          }
        }
      });
}

constexpr OpDef kExtractImagePatches{
    .schema =
        "ExtractImagePatches(images: T) -> (patches: T) where ksizes: list(int), "
        "strides: list(int), rates: list(int), T: numeric | bool, padding: 'SAME' | 'VALID'",
    .infer = infer_extract_patches,
    .run = run_extract_patches,
    .native_halves = true,
    .vjp = [](Vjp& op) { pull_back_copies(op, 0, {0}); },
    .vmap = vmap_merged_axis,
};

}  // namespace

#define ALIGNMENT "align_corners: bool = false, half_pixel_centers: bool = false"

void register_resize_ops(OpRegistry& registry) {
  registry.add({
      {.schema = "ResizeNearestNeighbor(images: T, size: int32) -> (resized_images: T) "
                 "where T: real, " ALIGNMENT,
       .infer = infer_resize,
       .run = run_resize<kernels::resize_nearest>,
       .vjp = vjp_nearest<true>},
      {.schema = "ResizeBilinear(images: T, size: int32) -> (resized_images: float32) "
                 "where T: real, " ALIGNMENT,
       .infer = infer_resize,
       .run = run_resize<kernels::resize_bilinear>,
       .vjp = vjp_bilinear},
      {.schema = "ResizeBicubic(images: T, size: int32) -> (resized_images: float32) "
                 "where T: real, " ALIGNMENT,
       .infer = infer_resize,
       .run = run_resize<kernels::resize_bicubic>,
       .vjp = vjp_separable},
      {.schema = "ResizeArea(images: T, size: int32) -> (resized_images: float32) "
                 "where T: real, align_corners: bool = false",
       .infer = infer_resize,
       .run = run_resize<kernels::resize_area>,
       .vjp = vjp_separable},
      {.schema = "ResizeNearestNeighborGrad(grads: T, size: int32) -> (output: T) "
                 "where T: floating | uint8 | int8 | int32, " ALIGNMENT,
       .infer = infer_resize,
       .run = run_resize_grad<kernels::resize_nearest_gradient>,
       .vjp = vjp_nearest<false>},
      {.schema = "ResizeBilinearGrad(grads: float32, original_image: T) -> (output: T) "
                 "where T: floating, " ALIGNMENT,
       .infer = infer_bilinear_grad,
       .run = run_resize_grad<kernels::resize_bilinear_gradient>,
       .vjp = vjp_bilinear_grad},
      kCropAndResize,
      kExtractImagePatches,
  });
}

}  // namespace tenon::core
