#include <cstdlib>

#include "codecs/byte_cursor.h"
#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {

Tensor decode_bmp(std::string_view bytes, int channels) {
  constexpr uint32_t kUncompressed = 0;
  constexpr uint32_t kBitFields = 3;
  require(channels != 1, "a BMP cannot be decoded to 1 channel");
  ByteCursor header(bytes);
  header.take(10);  // The signature, the file's size and reserved fields.
  const uint64_t pixel_offset = header.fixed(4);
  header.take(4);  // The header's size.
  const int64_t width = static_cast<int32_t>(header.fixed(4));
  const int64_t signed_height =
      static_cast<int32_t>(header.fixed(4));  // Negative if the top row comes first.
  header.take(2);                             // The number of planes.
  const auto bits = header.fixed(2);
  const auto compression = header.fixed(4);
  require(bits == 8 || bits == 24 || bits == 32, "a BMP must have 8, 24 or 32 bits a pixel, not {}",
          bits);
  require(compression == kUncompressed || compression == kBitFields,
          "compressed BMPs are not supported");
  const int64_t height = std::abs(signed_height);
  check_image_size(height, width);

  const auto stored = static_cast<int>(bits / 8);
  const int64_t row_bytes = round_up(width * stored, 4);
  ByteCursor body(bytes);
  body.take(pixel_offset);
  const std::string_view rows = body.take((height - 1) * row_bytes + width * stored);

  if (channels == 0) channels = stored;
  Tensor image = uninitialized(DType::kUInt8, {height, width, channels});
  auto* out = image.data<uint8_t>();
  for (int64_t y = 0; y < height; ++y) {
    const char* pixel = rows.data() + (signed_height < 0 ? y : height - 1 - y) * row_bytes;
    for (int64_t x = 0; x < width; ++x, pixel += stored) {
      // Colours are stored blue first. As in TensorFlow, 8 bits are a grey whatever the palette.
      for (int c = 0; c < std::min(channels, 3); ++c) *out++ = pixel[stored == 1 ? 0 : 2 - c];
      if (channels == 4) *out++ = stored == 4 ? pixel[3] : 0xff;
    }
  }
  return image;
}

}  // namespace tenon
