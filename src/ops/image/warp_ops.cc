// Taking pixels from other places: projective transforms, glimpses, and patches of volumes.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/philox.h"
#include "ops/array/moves.h"
#include "ops/backward.h"
#include "ops/delegate.h"
#include "ops/family.h"
#include "ops/random/sampling.h"

namespace tenon::core {
namespace {

/// What a coordinate outside the image reads.
enum class FillMode : uint8_t { kConstant, kReflect, kWrap, kNearest };

FillMode fill_mode_of(const OpContext& op) {
  const auto& name = op.attr<std::string>("fill_mode");
  if (name == "REFLECT") return FillMode::kReflect;
  if (name == "WRAP") return FillMode::kWrap;
  if (name == "NEAREST") return FillMode::kNearest;
  require(name == "CONSTANT", "fill_mode must be CONSTANT, REFLECT, WRAP or NEAREST, but is '{}'",
          name);
  return FillMode::kConstant;
}

/// Brings a coordinate into an axis. Wrapping counts whole periods in lengths less one, as
/// TensorFlow does.
float fold_coordinate(float x, int64_t size, FillMode mode) {
  const auto length = static_cast<float>(size);
  const float last = length - 1;
  if (mode == FillMode::kConstant || (x >= 0 && x <= last)) return x;
  if (size <= 1) return 0;
  if (mode == FillMode::kWrap) {
    x -= length * (std::trunc(x / last) - (x < 0 ? 1.0F : 0.0F));
  } else if (mode == FillMode::kReflect) {
    const bool is_before = x < 0;
    x -= 2 * length * std::trunc(x / (2 * length));
    if (is_before) {
      x = x < -length ? x + 2 * length : -x - 1;
    } else if (x >= length) {
      x = 2 * length - x - 1;
    }
  }
  return std::clamp(x, 0.0F, last);
}

void infer_projective(Infer& op) {
  const Shape images = with_rank(op.shape(0), 4, "the images");
  const Shape transforms = merge(op.shape(1), {kUnknown, 8}, "the transforms' shape and [?,8]");
  if (transforms[0] != 1) {
    merge_dims(transforms[0], images[0], "the numbers of transforms and images");
  }
  const Shape size = with_rank(op.as_shape(2), 2, "the output's size");
  require(size[0] != 0 && size[1] != 0, "the output's size must be positive, but is {}", size);
  if (op.input_count() > 3) with_rank(op.shape(3), 0, "the fill value");
  const auto& interpolation = op.attr<std::string>("interpolation");
  require(interpolation == "NEAREST" || interpolation == "BILINEAR",
          "the interpolation must be NEAREST or BILINEAR, but is '{}'", interpolation);
  fill_mode_of(op);
  op.set_output(0, {images[0], size[0], size[1], images[3]});
}

/// Calls `write(pixel, corners, across, down)` for each pixel of the result, with the offsets of
/// the four source pixels around it. That of a pixel outside the image is -1. Without
/// interpolation, only the first counts.
using PixelWriter = FunctionRef<void(int64_t, const std::array<int64_t, 4>&, float, float)>;

void project_pixels(const Run& op, bool interpolates, PixelWriter write) {
  const Shape& from = op.shape(0);
  const Shape& to = op.output_shape(0);
  const FillMode mode = fill_mode_of(op);
  const auto project_rows = [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t image = row / to[1];
      const float* m = op.input(1).data<float>() + (op.shape(1)[0] == 1 ? 0 : 8 * image);
      const auto offset = [&](float y, float x) -> int64_t {
        const bool is_inside = y >= 0 && static_cast<double>(y) < static_cast<double>(from[1]) &&
                               x >= 0 && static_cast<double>(x) < static_cast<double>(from[2]);
        if (!is_inside) return -1;
        return (image * from[1] + static_cast<int64_t>(y)) * from[2] + static_cast<int64_t>(x);
      };
      for (int64_t column = 0; column < to[2]; ++column) {
        const auto u = static_cast<float>(column);
        const auto v = static_cast<float>(row % to[1]);
        const float depth = m[6] * u + m[7] * v + 1;
        const float x = fold_coordinate((m[0] * u + m[1] * v + m[2]) / depth, from[2], mode);
        const float y = fold_coordinate((m[3] * u + m[4] * v + m[5]) / depth, from[1], mode);
        const float left = interpolates ? std::floor(x) : std::round(x);
        const float top = interpolates ? std::floor(y) : std::round(y);
        if (depth == 0) {
          write(row * to[2] + column, {-1, -1, -1, -1}, 0, 0);
        } else {
          write(row * to[2] + column,
                {offset(top, left), offset(top, left + 1), offset(top + 1, left),
                 offset(top + 1, left + 1)},
                x - left, y - top);
        }
      }
    }
  };
  op.threads().for_ranges(to[0] * to[1], static_cast<double>(to[2] * (40 + 4 * to[3])),
                          project_rows);
}

void run_projective(Run& op) {
  const int64_t channels = op.shape(0)[3];
  const Tensor fill = cast(op.input_count() > 3 ? op.input(3) : Tensor::scalar(0.0F), op.dtype(0));
  Tensor& result = op.output(0);
  if (op.attr<std::string>("interpolation") == "NEAREST") {
    const size_t size = element_size(op.dtype(0));
    const char* pixels = storage<char>(op.input(0));
    return project_pixels(op, false, [&](int64_t pixel, const auto& corners, float, float) {
      char* to = storage<char>(result) + pixel * channels * size;
      if (corners[0] >= 0)
        return void(std::copy_n(pixels + corners[0] * channels * size, channels * size, to));
      for (int64_t c = 0; c < channels; ++c) to = std::copy_n(storage<char>(fill), size, to);
    });
  }
  // Every dtype is interpolated in float32.
  const Tensor images = cast(op.input(0), DType::kFloat32);
  const float* pixels = images.data<float>();
  const float outside = cast(fill, DType::kFloat32).item<float>();
  const bool is_float = result.dtype() == DType::kFloat32;
  Tensor blended = is_float ? result : op.temporary(DType::kFloat32, result.shape());
  float* to = blended.data<float>();
  project_pixels(op, true, [&](int64_t pixel, const auto& corners, float across, float down) {
    for (int64_t c = 0; c < channels; ++c) {
      const auto at = [&](int i) {
        return corners[i] < 0 ? outside : pixels[corners[i] * channels + c];
      };
      to[pixel * channels + c] = (1 - down) * ((1 - across) * at(0) + across * at(1)) +
                                 down * ((1 - across) * at(2) + across * at(3));
    }
  });
  if (!is_float) convert_elements(blended, result);
}

void infer_glimpse(Infer& op) {
  const Shape images = with_rank(op.shape(0), 4, "the images");
  const Shape size = with_rank(op.as_shape(1), 2, "the glimpse's size");
  const Shape offsets = merge(op.shape(2), {images[0], 2}, "the offsets' shape and the one needed");
  const auto& noise = op.attr<std::string>("noise");
  require(noise.empty() || noise == "uniform" ||
              ((noise == "gaussian" || noise == "zero") && !op.attr<bool>("uniform_noise")),
          "the noise must be uniform, or without uniform_noise gaussian or zero, but is '{}'",
          noise);
  op.set_output(0, {offsets[0], size[0], size[1], images[3]});
}

/// Where a glimpse starts along one axis of its image.
int64_t glimpse_start(const Run& op, int64_t image, int axis) {
  const auto length = static_cast<float>(op.shape(0)[axis]);
  const auto size = static_cast<float>(op.output_shape(0)[axis]);
  const bool is_normalized = op.attr<bool>("normalized");
  const bool is_centred = op.attr<bool>("centered");
  // The older op takes every offset for the glimpse's centre.
  const bool is_old = op.node().op == "ExtractGlimpse";
  float start = op.input(2).data<float>()[2 * image + axis - 1];
  if (is_normalized) start *= length;
  if (is_centred) start = (is_old || is_normalized ? start / 2 : start) + length / 2;
  if (is_old || (is_centred && is_normalized)) start -= size / 2;
  return static_cast<int64_t>(std::fmax(-size, std::fmin(start, length)));
}

/// Fills a glimpse with noise that has the range of the image, or the spread of each channel.
void fill_glimpse_noise(const Run& op, std::span<const float> image, std::span<float> glimpse) {
  std::string_view noise = op.attr<std::string>("noise");
  if (noise.empty()) noise = op.attr<bool>("uniform_noise") ? "uniform" : "gaussian";
  if (noise == "zero" || image.empty()) return void(std::ranges::fill(glimpse, 0.0F));
  if (noise == "uniform") {
    const auto [low, high] = std::ranges::minmax(image);
    kernels::fill_uniform(seeded_stream(0, 0), 23, glimpse, op.threads());
    for (float& value : glimpse) value = low + value * (high - low);
    return;
  }
  kernels::fill_normal(seeded_stream(0, 0), false, glimpse, op.threads());
  const auto channels = static_cast<size_t>(op.shape(0)[3]);
  const auto count = static_cast<double>(image.size()) / static_cast<double>(channels);
  for (size_t c = 0; c < channels; ++c) {
    double low = image[c], high = image[c], sum = 0, squares = 0;
    for (size_t i = c; i < image.size(); i += channels) {
      low = std::min<double>(low, image[i]);
      high = std::max<double>(high, image[i]);
      sum += image[i];
      squares += double{image[i]} * image[i];
    }
    const double deviation = std::sqrt(std::max(squares - sum * sum / count, 0.0) / count);
    for (size_t i = c; i < glimpse.size(); i += channels) {
      glimpse[i] = static_cast<float>(std::clamp(sum / count + glimpse[i] * deviation, low, high));
    }
  }
}

void run_glimpse(Run& op) {
  const Shape& from = op.shape(0);
  const Shape& to = op.output_shape(0);
  const Ints from_strides = strides_of(from);
  const Ints to_strides = strides_of(to);
  const std::span<float> glimpses = op.output(0).values<float>();
  for (int64_t i = 0; i < to[0] && !glimpses.empty(); ++i) {
    const std::span image =
        op.input(0).values<float>().subspan(i * from_strides[0], from_strides[0]);
    const std::span glimpse = glimpses.subspan(i * to_strides[0], to_strides[0]);
    const int64_t top = glimpse_start(op, i, 1);
    const int64_t left = glimpse_start(op, i, 2);
    if (top < 0 || left < 0 || top + to[1] > from[1] || left + to[2] > from[2]) {
      fill_glimpse_noise(op, image, glimpse);
    }
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t width = std::min(left + to[2], from[2]) - first;
    for (int64_t y = std::max<int64_t>(top, 0); width > 0 && y < std::min(top + to[1], from[1]);
         ++y) {
      std::copy_n(&image[y * from_strides[1] + first * from[3]], width * from[3],
                  &glimpse[(y - top) * to_strides[1] + (first - left) * to[3]]);
    }
  }
}

void infer_volume_patches(Infer& op) {
  Attrs window = attrs_named(op.node(), {"strides", "padding"});
  window.set("ksize", op.node().attr_value("ksizes"));
  Shape shape = delegate_shape("MaxPool3D", {{DType::kFloat32, op.shape(0)}}, window);
  for (const int64_t size : op.attr<Ints>("ksizes")) shape.set(4, multiply_dims(shape[4], size));
  op.set_output(0, shape);
}

/// Copies the elements under one tap of the window at a time.
void run_volume_patches(Run& op) {
  const Shape& from = op.shape(0);
  const Shape& to = op.output_shape(0);
  const Ints& sizes = op.attr<Ints>("ksizes");
  const Ints& strides = op.attr<Ints>("strides");
  const bool is_padded = op.attr<std::string>("padding") == "SAME";
  fill_zeros(op.output(0));
  for (int64_t tap = 0; tap * from[4] < to[4]; ++tap) {
    Layout source(from);
    Layout target(to);
    target.slice(4, tap * from[4], from[4]);
    bool is_inside = true;
    for (int64_t axis = 3, rest = tap; axis > 0 && is_inside; rest /= sizes[axis--]) {
      const int64_t stride = strides[axis];
      const int64_t excess = (to[axis] - 1) * stride + sizes[axis] - from[axis];
      const int64_t shift = rest % sizes[axis] - (is_padded ? std::max<int64_t>(excess, 0) / 2 : 0);
      const int64_t first = ceil_div(std::max<int64_t>(-shift, 0), stride);
      const int64_t end =
          std::min(to[axis], ceil_div(std::max<int64_t>(from[axis] - shift, 0), stride));
      is_inside = first < end;
      if (!is_inside) continue;
      source.slice(static_cast<int>(axis), first * stride + shift, end - first, stride);
      target.slice(static_cast<int>(axis), first, end - first);
    }
    if (is_inside) StridedCopy(source, target)(op.input(0), op.output(0), op.threads());
  }
}

}  // namespace

#define TENON_PROJECTED                                                      \
  ") -> (transformed_images: dtype) where dtype: floating | index | uint8, " \
  "interpolation: string, fill_mode: string = 'CONSTANT'"
#define TENON_GLIMPSE                                                            \
  "(input: float32, size: int32, offsets: float32) -> (glimpse: float32) where " \
  "centered: bool = true, normalized: bool = true, uniform_noise: bool = true, " \
  "noise: string = 'uniform'"

void register_warp_ops(OpRegistry& registry) {
  registry.add({
      {"ImageProjectiveTransformV2(images: dtype, transforms: float32, "
       "output_shape: int32" TENON_PROJECTED,
       infer_projective, run_projective},
      {"ImageProjectiveTransformV3(images: dtype, transforms: float32, output_shape: int32, "
       "fill_value: float32" TENON_PROJECTED,
       infer_projective, run_projective},
      {"ExtractGlimpse" TENON_GLIMPSE, infer_glimpse, run_glimpse, Effect::kRandom},
      {"ExtractGlimpseV2" TENON_GLIMPSE, infer_glimpse, run_glimpse, Effect::kRandom},
      {.schema = "ExtractVolumePatches(input: T) -> (patches: T) "
                 "where ksizes: list(int), strides: list(int), T: real, padding: 'SAME' | 'VALID'",
       .infer = infer_volume_patches,
       .run = run_volume_patches,
       .vjp = [](Vjp& op) { pull_back_copies(op, 0, {0}); }},
  });
}

}  // namespace tenon::core
