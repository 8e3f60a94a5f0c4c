// WAV, and BMP, GIF, PNG, WebP and JPEG with their EXIF data. An input's last byte chooses the
// options.
#include <zlib.h>

#include <string>
#include <vector>

#include "codecs/exif.h"
#include "codecs/image.h"
#include "codecs/wav.h"
#include "harness.h"

namespace tenon::fuzz {
namespace {

ImageOptions options_of(uint8_t bits) {
  constexpr int kChannels[] = {0, 1, 3, 4};
  constexpr DType kDTypes[] = {DType::kUInt8, DType::kUInt16, DType::kFloat32, DType::kUInt8};
  return {.channels = kChannels[bits & 3],
          .dtype = kDTypes[bits >> 2 & 3],
          .jpeg = {.ratio = 1 << (bits >> 4 & 3),
                   .recover_truncated = (bits & 0x40) != 0,
                   .acceptable_fraction = (bits & 0x80) != 0 ? 0.25F : 1}};
}

/// No mutation would get past the checksums of a PNG's chunks.
void mend_checksums(std::string& png) {
  auto* bytes = reinterpret_cast<uint8_t*>(png.data());
  for (size_t at = 8; at + 12 <= png.size();) {
    size_t length = 0;
    for (int i = 0; i < 4; ++i) length = length << 8 | bytes[at++];
    if (at + 8 + length > png.size()) return;
    const auto crc = crc32_z(0, bytes + at, 4 + length);
    at += 4 + length;
    for (const int shift : {24, 16, 8, 0}) bytes[at++] = static_cast<uint8_t>(crc >> shift);
  }
}

void use_image(std::string_view bytes) {
  std::string mended(bytes);
  if (bytes.starts_with("\x89PNG")) mend_checksums(mended);
  // An exact fit, unlike a string's, shows a read of even one byte too many.
  const std::vector<char> exact(mended.begin(), mended.end() - 1);
  const std::string_view file(exact.data(), exact.size());
  if (file.starts_with("BM")) attempt([&] { decode_bmp_as_shown(file); });
  if (file.starts_with("GIF")) attempt([&] { decode_gif_as_shown(file); });
  attempt([&] { jpeg_shape(file); });
  const Tensor image = decode_image(file, options_of(bytes.back()));
  if (image.rank() == 3) upright(image, file);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes = start(data, size);
  if (is_wav(bytes)) {
    attempt([&] { decode_wav(bytes); });
    attempt([&] { decode_any_wav(bytes); });
  } else if (!bytes.empty()) {
    attempt([&] { use_image(bytes); });
  }
  return 0;
}

}  // namespace tenon::fuzz
