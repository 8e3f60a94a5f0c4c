#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <memory>

#include "base/polling.h"
#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr std::string_view kDamagedWebp = "the WebP data is damaged or cut short";

/// libwebp draws each frame over the ones before it, always with an alpha channel.
Tensor decode_webp_frames(const WebPData& data, int channels) {
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> decoder(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo info{};
  require(decoder && WebPAnimDecoderGetInfo(decoder.get(), &info) != 0 && info.frame_count > 0,
          "{}", kDamagedWebp);
  check_image_size(info.canvas_height, info.canvas_width, info.frame_count);
  Tensor frames = uninitialized(
      DType::kUInt8, {info.frame_count, info.canvas_height, info.canvas_width, channels});
  const int64_t pixels = int64_t{info.canvas_height} * info.canvas_width;
  auto* next = frames.data<uint8_t>();
  for (uint32_t frame = 0; frame < info.frame_count; ++frame) {
    poll_interruption(pixels);
    uint8_t* canvas = nullptr;
    int time = 0;
    require(WebPAnimDecoderGetNext(decoder.get(), &canvas, &time) != 0, "{}", kDamagedWebp);
    for (int64_t i = 0; i < pixels; ++i) next = std::copy_n(canvas + 4 * i, channels, next);
  }
  return frames;
}

}  // namespace

bool is_webp(std::string_view bytes) {
  return bytes.size() >= 12 && bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP";
}

Tensor decode_webp(std::string_view bytes, int channels) {
  require(channels != 1, "a WebP cannot be decoded to 1 channel");
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features{};
  require(WebPGetFeatures(data.bytes, data.size, &features) == VP8_STATUS_OK, "{}", kDamagedWebp);
  check_image_size(features.height, features.width);
  if (channels == 0) channels = features.has_alpha != 0 || features.has_animation != 0 ? 4 : 3;
  if (features.has_animation != 0) return decode_webp_frames(data, channels);

  Tensor image = uninitialized(DType::kUInt8, {1, features.height, features.width, channels});
  const auto decode = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  require(decode(data.bytes, data.size, image.data<uint8_t>(), image.size(),
                 features.width * channels) != nullptr,
          "{}", kDamagedWebp);
  return image;
}

}  // namespace tenon
