#include "data/media.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "codecs/exif.h"
#include "codecs/image.h"
#include "codecs/wav.h"
#include "kernels/resize.h"
#include "kernels/transpose.h"
#include "tensor/quantized.h"
#include "tensor/tensors.h"

namespace tenon::cli {
namespace {

constexpr float kWhite = 255;
constexpr std::string_view kPngStart = "\x89PNG";

/// Where a shape keeps a picture. Any of the sizes may be unknown.
struct ImageLayout {
  int64_t height;
  int64_t width;
  int64_t channels;
  bool has_channels_first = false;
};

bool is_channel_count(int64_t size) { return size == 1 || size == 3 || size == 4; }

/// A square picture, grey or coloured, whose values lie in one row.
std::optional<ImageLayout> flat_layout(int64_t size) {
  for (const int64_t channels : {1, 3}) {
    const int64_t side = std::llround(std::sqrt(std::max<int64_t>(size, 0) / channels));
    if (side > 1 && size % (side * channels) == 0 && size / (side * channels) == side)
      return ImageLayout{side, side, channels};
  }
  return std::nullopt;
}

ImageLayout image_layout(const Shape& shape) {
  const int rank = shape.rank();
  if (!shape.has_rank()) return {kUnknown, kUnknown, kUnknown};
  const bool starts_with_batch = rank > 0 && shape[0] <= 1;
  if (rank == 3 || rank == 4) {
    if (is_channel_count(shape[-1])) return {shape[-3], shape[-2], shape[-1]};
    if (is_channel_count(shape[-3])) return {shape[-2], shape[-1], shape[-3], true};
    if (shape[-1] == kUnknown) return {shape[-3], shape[-2], kUnknown};
    if (rank == 3) return {shape[1], shape[2], 1};
  } else if (rank == 2 && (!starts_with_batch || shape[1] == kUnknown)) {
    return {shape[0], shape[1], 1};
  } else if (rank == 1 || rank == 2) {
    if (const std::optional<ImageLayout> flat = flat_layout(shape[-1])) return *flat;
  }
  fail("the shape {} is not that of an image", shape);
}

/// The size of the second header is small, which tells a BMP from text that starts with "BM".
bool is_bmp(std::string_view bytes) {
  return bytes.size() >= 18 && bytes.starts_with("BM") && bytes[16] == 0 && bytes[17] == 0;
}

bool is_gif(std::string_view bytes) {
  return bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a");
}

/// From 0 to 255, with one to four channels.
Tensor decode_pixels(std::string_view bytes) {
  if (is_bmp(bytes)) return cast(decode_bmp_as_shown(bytes), f32);
  if (is_gif(bytes)) return cast(decode_gif_as_shown(bytes), f32);
  if (is_webp(bytes)) {
    const Tensor frames = decode_webp(bytes, 0);
    return cast(view(frames, 0, subshape(frames.shape(), 1)), f32);
  }
  const bool is_png = bytes.starts_with(kPngStart);
  const Tensor image = decode_image(
      bytes, {.dtype = is_png ? DType::kUInt16 : DType::kUInt8, .jpeg = {.accurate_dct = true}});
  Tensor pixels = cast(upright(image, bytes), f32);
  if (is_png) {
    for (float& value : pixels.values<float>()) value /= 0x101;
  }
  return pixels;
}

/// Grey, colour, or colour with alpha. Without alpha, what is transparent shows white behind it.
Tensor with_channels(const Tensor& image, int64_t channels) {
  const int64_t own = image.shape()[2];
  if (own == channels) return image;
  Tensor result = uninitialized(f32, {image.shape()[0], image.shape()[1], channels});
  float* to = result.data<float>();
  for (int64_t at = 0; at < image.size(); at += own, to += channels) {
    const float* from = image.data<float>() + at;
    const float alpha = own % 2 == 0 ? from[own - 1] : kWhite;
    std::array<float, 4> pixel{from[0], from[own < 3 ? 0 : 1], from[own < 3 ? 0 : 2], alpha};
    if (channels == 1 && (pixel[0] != pixel[1] || pixel[1] != pixel[2])) {
      pixel[0] = 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
    }
    const float showing = channels == 4 ? 0 : 1 - alpha / kWhite;
    for (int64_t c = 0; c < channels; ++c) to[c] = pixel[c] + showing * (kWhite - pixel[c]);
  }
  return result;
}

Tensor resized(const Tensor& image, int64_t height, int64_t width) {
  const Shape shape{height, width, image.shape()[2]};
  if (shape == image.shape()) return image;
  check_image_size(height, width);
  Tensor batch = uninitialized(f32, concat({1}, shape));
  kernels::resize_bilinear(image.reshaped(concat({1}, image.shape())),
                           kernels::PixelAlignment::kCentres, batch, Threads(1));
  return batch.reshaped(shape);
}

Tensor transposed(const Tensor& image, const Ints& permutation) {
  Tensor result = uninitialized(image.dtype(), kernels::permuted(image.shape(), permutation));
  kernels::transpose(image, permutation, result, Threads(1));
  return result;
}

void swap_red_and_blue(Tensor& image) {
  const int64_t channels = image.shape()[2];
  for (int64_t at = 0; channels >= 3 && at < image.size(); at += channels) {
    std::swap(image.data<float>()[at], image.data<float>()[at + 2]);
  }
}

bool suits(const std::vector<float>& numbers, int64_t channels) {
  return numbers.size() <= 1 || std::ssize(numbers) == channels;
}

/// The number for element `index` of an image whose channels come last.
float number_for(const std::vector<float>& numbers, int64_t index, float otherwise) {
  return numbers.empty() ? otherwise : numbers[index % numbers.size()];
}

bool takes_integers(const Endpoint& input) {
  return kInteger.contains(without_quantization(input.dtype));
}

/// The input's shape for one picture, whose own shape is `image`.
Shape shape_for_image(const Shape& input, const Shape& image, const ImageLayout& layout) {
  if (!input.has_rank() || input.rank() == 4) return concat({1}, image);
  if (input.rank() == 3) {
    const bool has_channel_axis = layout.has_channels_first || input[2] == layout.channels;
    return has_channel_axis ? image : Shape{1, image[0], image[1]};
  }
  if (input.rank() == 1) return input;
  return input[1] == image.element_count() ? Shape{1, input[1]} : subshape(image, 0, 2);
}

}  // namespace

bool is_image(std::string_view bytes) {
  return bytes.starts_with(kPngStart) || bytes.starts_with("\xFF\xD8\xFF") || is_gif(bytes) ||
         is_bmp(bytes) || is_webp(bytes);
}

Tensor image_input(std::string_view bytes, const Endpoint& input, const PixelOptions& options) {
  const ImageLayout layout = image_layout(input.shape);
  Tensor image = decode_pixels(bytes);
  const Shape own = image.shape();
  const auto known_or = [](int64_t size, int64_t other) { return size == kUnknown ? other : size; };
  const int64_t channels = known_or(layout.channels, own[2] < 3 ? 1 : 3);
  require(suits(options.mean, channels) && suits(options.scale, channels),
          "--mean and --scale take one number, or one for each of the {} channels", channels);
  image = resized(with_channels(image, channels), known_or(layout.height, own[0]),
                  known_or(layout.width, own[1]));

  const float range = input.dtype == DType::kUInt16 ? 0x101 : 1;
  const bool rounds = takes_integers(input);
  const std::span<float> values = image.values<float>();
  for (int64_t i = 0; i < image.size(); ++i) {
    values[i] =
        (values[i] * range - number_for(options.mean, i, 0)) * number_for(options.scale, i, 1);
    if (rounds) values[i] = std::round(values[i]);
  }
  if (options.is_bgr) swap_red_and_blue(image);
  if (layout.has_channels_first) image = transposed(image, {2, 0, 1});
  return image.reshaped(shape_for_image(input.shape, image.shape(), layout));
}

Tensor audio_input(std::string_view bytes, const Endpoint& input) {
  const Audio audio = decode_any_wav(bytes);
  const int64_t frames = audio.samples.shape()[0];
  const int64_t own_channels = audio.samples.shape()[1];
  Shape shape = input.shape.has_rank() ? input.shape : Shape{kUnknown};
  require(shape.rank() >= 1 && shape.rank() <= 3, "the shape {} is not that of a sound", shape);
  const bool has_channel_axis =
      shape.rank() == 3 || (shape.rank() == 2 && (shape[1] == 1 || shape[1] == 2));
  const int time_axis = shape.rank() - (has_channel_axis ? 2 : 1);
  if (time_axis == 1) shape.set(0, 1);
  if (shape[time_axis] == kUnknown) shape.set(time_axis, frames);
  if (shape[-1] == kUnknown) shape.set(shape.rank() - 1, own_channels);
  const int64_t channels = has_channel_axis ? shape[-1] : 1;
  require(channels <= 2 || channels == own_channels, "it has {} channels, but the shape is {}",
          own_channels, input.shape);
  require(frames <= shape[time_axis], "it has {} samples at {} Hz, but the input takes only {}",
          frames, audio.sample_rate, shape[time_axis]);

  const bool wants_pcm = takes_integers(input);
  Tensor sound(f32, shape);
  for (int64_t frame = 0; frame < frames; ++frame) {
    const auto own = audio.samples.values<float>().subspan(frame * own_channels, own_channels);
    float mixed = 0;
    for (const float sample : own) mixed += sample / static_cast<float>(own_channels);
    for (int64_t c = 0; c < channels; ++c) {
      const float sample = channels == own_channels ? own[c] : mixed;
      sound.data<float>()[frame * channels + c] =
          wants_pcm ? std::clamp(std::round(sample * 0x8000), -32768.0F, 32767.0F) : sample;
    }
  }
  return sound;
}

Tensor output_image(const Tensor& output, const PixelOptions& options) {
  Shape shape = output.shape();
  if (shape.rank() == 4 && shape[0] == 1) shape = subshape(shape, 1);
  if (shape.rank() == 2) shape.push_back(1);
  const bool is_picture = shape.rank() == 3 && output.size() > 0 &&
                          (is_channel_count(shape[2]) || is_channel_count(shape[0]));
  require(is_picture && (kReal | DType::kBool).contains(output.dtype()), "{} is not one image",
          describe(output));
  Tensor image = cast(output, f32).reshaped(shape).clone();
  if (!is_channel_count(shape[2])) image = transposed(image, {1, 2, 0});
  if (options.is_bgr) swap_red_and_blue(image);

  const std::span<float> values = image.values<float>();
  const int64_t channels = image.shape()[2];
  const bool is_scaled = !(options.mean.empty() && options.scale.empty()) &&
                         suits(options.mean, channels) && suits(options.scale, channels);
  const bool is_fractions = !kInteger.contains(output.dtype()) && std::ranges::max(values) <= 1;
  const float range = output.dtype() == DType::kUInt16 ? 0x101 : 1;
  for (int64_t i = 0; i < image.size(); ++i) {
    float value = values[i];
    if (is_scaled) {
      value = value / number_for(options.scale, i, 1) + number_for(options.mean, i, 0);
    } else if (is_fractions) {
      value *= kWhite;
    }
    // Floats may overshoot a little, but integers are often classes, which clipping would merge.
    require(
        is_scaled || !kInteger.contains(output.dtype()) || (value >= 0 && value / range <= kWhite),
        "a pixel cannot hold the value {}; save it as .npy", value);
    values[i] = std::isnan(value) ? 0 : std::clamp(std::round(value / range), 0.0F, kWhite);
  }
  return cast(image, DType::kUInt8);
}

}  // namespace tenon::cli
