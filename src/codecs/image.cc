#include "codecs/image.h"

#include "tensor/tensors.h"

namespace tenon {
namespace {

Tensor decode_samples(std::string_view bytes, const ImageOptions& options) {
  require(!bytes.empty(), "the image data is empty");
  if (bytes.starts_with("\xff\xd8\xff")) return decode_jpeg(bytes, options.channels, options.jpeg);
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) {
    return decode_png(bytes, options.channels,
                      options.dtype == DType::kUInt8 ? DType::kUInt8 : DType::kUInt16);
  }
  if (bytes.starts_with("BM")) return decode_bmp(bytes, options.channels);
  if (is_webp(bytes)) return decode_webp(bytes, options.channels);
  require(bytes.starts_with("GIF8"), "the data is not a JPEG, PNG, GIF, BMP or WebP image");
  require(options.channels == 0 || options.channels == 3, "a GIF cannot be decoded to {} channels",
          options.channels);
  return decode_gif(bytes);
}

}  // namespace

Tensor decode_image(std::string_view bytes, const ImageOptions& options) {
  Tensor samples = decode_samples(bytes, options);
  if (samples.dtype() == options.dtype) return samples;
  Tensor image = cast(samples, options.dtype);
  if (options.dtype == DType::kUInt16) {
    for (uint16_t& sample : image.values<uint16_t>()) sample <<= 8;
  } else {
    const float scale = samples.dtype() == DType::kUInt8 ? 1.0F / 0xff : 1.0F / 0xffff;
    for (float& sample : image.values<float>()) sample *= scale;
  }
  return image;
}

void check_image_size(int64_t height, int64_t width, int64_t frames) {
  constexpr int64_t kMostPixels = int64_t{1} << 29;
  require(height > 0 && width > 0, "the image claims a size of {} by {} pixels", width, height);
  require(frames <= kMostPixels / height / width, "an image of {} by {} pixels{} is too large",
          width, height, frames > 1 ? fmt::format(" and {} frames", frames) : "");
  // Decoders need memory of their own in proportion to the pixels, even for a shrunken result.
  Buffer::bytes_for(DType::kUInt8, frames * height * width);
}

}  // namespace tenon
