#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "codecs/byte_cursor.h"
#include "codecs/image.h"
#include "tensor/tensors.h"

namespace tenon {
namespace {

constexpr uint64_t kBmpFileHeaderSize = 14;
constexpr uint64_t kBmpInfoHeaderSize = 40;

/// The headers of an uncompressed BMP, and its rows of pixels as they are stored.
class Bitmap {
 public:
  explicit Bitmap(std::string_view bytes) : bytes_(bytes) {
    constexpr uint64_t kUncompressed = 0;
    constexpr uint64_t kBitFields = 3;
    ByteCursor header = from(10);  // Past the signature, the file's size and reserved fields.
    const uint64_t pixel_offset = header.fixed(4);
    header_size_ = header.fixed(4);
    require(header_size_ != 12, "BMPs in the format of OS/2 are not supported");
    width_ = static_cast<int32_t>(header.fixed(4));
    signed_height_ = static_cast<int32_t>(header.fixed(4));
    header.take(2);  // The number of planes.
    bits_ = static_cast<int>(header.fixed(2));
    const uint64_t compression = header.fixed(4);
    require(compression == kUncompressed || compression == kBitFields,
            "compressed BMPs are not supported");
    has_masks_ = compression == kBitFields;
    check_image_size(height(), width_);
    rows_ = from(pixel_offset).take((height() - 1) * row_size() + ceil_div(width_ * bits_, 8));
  }

  int64_t width() const { return width_; }
  int64_t height() const { return std::abs(signed_height_); }
  int bits() const { return bits_; }

  /// Counted from the top.
  const char* row(int64_t y) const {
    return rows_.data() + (signed_height_ < 0 ? y : height() - 1 - y) * row_size();
  }

  /// Four bytes for each colour: blue, green, red and one that is unused.
  std::string_view palette() const {
    const uint64_t stated = from(46).fixed(4);
    const uint64_t most = uint64_t{1} << bits_;
    return from(kBmpFileHeaderSize + header_size_)
        .take(4 * (stated == 0 ? most : std::min(stated, most)));
  }

  /// The bits of a pixel that hold its red, green, blue and alpha.
  std::array<uint32_t, 4> masks() const {
    if (!has_masks_ && bits_ == 16) return {0x7c00, 0x3e0, 0x1f, 0};
    if (!has_masks_) return {0xff0000, 0xff00, 0xff, 0};
    std::array<uint32_t, 4> masks{};
    ByteCursor cursor = from(kBmpFileHeaderSize + kBmpInfoHeaderSize);
    const int count = header_size_ >= kBmpInfoHeaderSize + sizeof masks ? 4 : 3;
    for (int i = 0; i < count; ++i) masks[i] = static_cast<uint32_t>(cursor.fixed(4));
    return masks;
  }

 private:
  ByteCursor from(uint64_t offset) const {
    ByteCursor cursor(bytes_);
    cursor.take(offset);
    return cursor;
  }
  int64_t row_size() const { return ceil_div(width_ * bits_, 32) * 4; }

  std::string_view bytes_;
  std::string_view rows_;
  uint64_t header_size_ = 0;
  int64_t width_ = 0;
  int64_t signed_height_ = 0;  // Negative if the top row comes first.
  int bits_ = 0;
  bool has_masks_ = false;
};

void look_up_colours(const Bitmap& bitmap, uint8_t* out) {
  const std::string_view palette = bitmap.palette();
  const int bits = bitmap.bits();
  for (int64_t y = 0; y < bitmap.height(); ++y) {
    for (int64_t at = 0; at < bitmap.width() * bits; at += bits) {
      const auto byte = static_cast<uint8_t>(bitmap.row(y)[at / 8]);
      const size_t index = byte >> (8 - bits - at % 8) & ((1 << bits) - 1);
      require(4 * index < palette.size(),
              "the BMP data is damaged: colour {} is not in the palette", index);
      for (const int c : {2, 1, 0}) *out++ = palette[4 * index + c];
      *out++ = 0xff;
    }
  }
}

void unpack_colours(const Bitmap& bitmap, std::span<uint8_t> pixels) {
  const std::array<uint32_t, 4> masks = bitmap.masks();
  const int size = bitmap.bits() / 8;
  uint8_t* out = pixels.data();
  bool shows_anything = false;
  for (int64_t y = 0; y < bitmap.height(); ++y) {
    ByteCursor row({bitmap.row(y), static_cast<size_t>(bitmap.width() * size)});
    while (!row.at_end()) {
      const uint64_t pixel = row.fixed(size);
      for (const uint32_t mask : masks) *out++ = mask == 0 ? 0 : (pixel & mask) * 0xff / mask;
      shows_anything = shows_anything || out[-1] != 0;
    }
  }
  // Alpha that is zero everywhere is unused.
  for (size_t at = 3; !shows_anything && at < pixels.size(); at += 4) pixels[at] = 0xff;
}

}  // namespace

Tensor decode_bmp(std::string_view bytes, int channels) {
  require(channels != 1, "a BMP cannot be decoded to 1 channel");
  const Bitmap bitmap(bytes);
  const int bits = bitmap.bits();
  require(bits == 8 || bits == 24 || bits == 32, "a BMP must have 8, 24 or 32 bits a pixel, not {}",
          bits);
  const int stored = bits / 8;
  if (channels == 0) channels = stored;
  Tensor image = uninitialized(DType::kUInt8, {bitmap.height(), bitmap.width(), channels});
  auto* out = image.data<uint8_t>();
  for (int64_t y = 0; y < bitmap.height(); ++y) {
    const char* pixel = bitmap.row(y);
    for (int64_t x = 0; x < bitmap.width(); ++x, pixel += stored) {
      // Colours are stored blue first. As in TensorFlow, 8 bits are a grey whatever the palette.
      for (int c = 0; c < std::min(channels, 3); ++c) *out++ = pixel[stored == 1 ? 0 : 2 - c];
      if (channels == 4) *out++ = stored == 4 ? pixel[3] : 0xff;
    }
  }
  return image;
}

Tensor decode_bmp_as_shown(std::string_view bytes) {
  const Bitmap bitmap(bytes);
  const int bits = bitmap.bits();
  require(bits == 24 || (bits <= 32 && std::has_single_bit(static_cast<unsigned>(bits))),
          "a BMP cannot have {} bits a pixel", bits);
  Tensor image = uninitialized(DType::kUInt8, {bitmap.height(), bitmap.width(), 4});
  if (bits <= 8) {
    look_up_colours(bitmap, image.data<uint8_t>());
  } else {
    unpack_colours(bitmap, image.values<uint8_t>());
  }
  return image;
}

}  // namespace tenon
