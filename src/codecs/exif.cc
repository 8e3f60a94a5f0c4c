#include "codecs/exif.h"

#include <algorithm>

#include "tensor/tensors.h"

namespace tenon {
namespace {

using namespace std::string_view_literals;

/// Zero if it lies past the end.
size_t number_at(std::string_view bytes, size_t at, size_t width, bool is_big_endian = true) {
  if (at + width > bytes.size()) return 0;
  size_t number = 0;
  for (size_t i = 0; i < width; ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[at + (is_big_endian ? i : width - 1 - i)]);
  }
  return number;
}

std::string_view exif_of_jpeg(std::string_view file) {
  constexpr std::string_view kLabel = "Exif\0\0"sv;
  constexpr size_t kExifMarker = 0xFFE1;
  constexpr size_t kScanMarker = 0xFFDA;
  for (size_t at = 2; at + 4 <= file.size(); at += 2 + number_at(file, at + 2, 2)) {
    const size_t marker = number_at(file, at, 2);
    if (marker == kScanMarker) break;
    const std::string_view content = file.substr(at + 4);
    if (marker == kExifMarker && content.starts_with(kLabel)) return content.substr(kLabel.size());
  }
  return {};
}

std::string_view exif_of_png(std::string_view file) {
  for (size_t at = 8; at + 8 <= file.size(); at += 12 + number_at(file, at, 4)) {
    if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8);
  }
  return {};
}

/// From 1 to 8, as TIFF numbers them.
size_t orientation(std::string_view exif) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kEntrySize = 12;
  const auto number = [&](size_t at, size_t width) {
    return number_at(exif, at, width, exif.starts_with("MM"));
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + i * kEntrySize;
    const size_t value = number(entry + 8, 2);
    if (number(entry, 2) == kOrientationTag && value >= 1 && value <= 8) return value;
  }
  return 1;
}

}  // namespace

Tensor upright(const Tensor& image, std::string_view file) {
  const size_t code = orientation(file.starts_with("\xFF\xD8")  ? exif_of_jpeg(file)
                                  : file.starts_with("\x89PNG") ? exif_of_png(file)
                                                                : "");
  if (code == 1) return image;
  const bool transposes = code >= 5;
  const bool mirrors_columns = code == 2 || code == 3 || code == 7 || code == 8;
  const bool mirrors_rows = code == 3 || code == 4 || code == 6 || code == 7;
  const int64_t height = image.shape()[0];
  const int64_t width = image.shape()[1];
  const int64_t channels = image.shape()[2];
  Tensor turned = uninitialized(
      image.dtype(), transposes ? Shape{width, height, channels} : Shape{height, width, channels});
  const int64_t pixel_size = channels * static_cast<int64_t>(element_size(image.dtype()));
  const auto* pixel = storage<std::byte>(image);
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x, pixel += pixel_size) {
      const int64_t row = mirrors_rows ? height - 1 - y : y;
      const int64_t column = mirrors_columns ? width - 1 - x : x;
      const int64_t place = transposes ? column * height + row : row * width + column;
      std::copy_n(pixel, pixel_size, storage<std::byte>(turned) + place * pixel_size);
    }
  }
  return turned;
}

}  // namespace tenon
