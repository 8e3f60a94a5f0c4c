// Decoding images to the pixels that TensorFlow gives. A damaged image throws, and prints nothing.
#pragma once

#include <optional>
#include <string_view>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {

struct ImageWindow {
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;
};

struct JpegOptions {
  /// Shrinks the image while decoding: 1, 2, 4 or 8.
  int ratio = 1;
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  /// Decodes a file that is cut short as though it ended there.
  bool recover_truncated = false;
  /// Otherwise, the share of the rows that must be present. The rest are black.
  float acceptable_fraction = 1;
  /// The part to keep of the shrunken image.
  std::optional<ImageWindow> crop = {};
};

struct ImageOptions {
  /// 1, 3 or 4, or 0 for as many as the file has.
  int channels = 0;
  /// uint8, uint16, or float32 from 0 to 1.
  DType dtype = DType::kUInt8;
  JpegOptions jpeg = {};
};

/// A JPEG, PNG or BMP as [height, width, channels]. A GIF or WebP has its frames before those.
Tensor decode_image(std::string_view bytes, const ImageOptions& options);

// The formats by themselves. All give uint8, but for a PNG that is asked for uint16.
Tensor decode_jpeg(std::string_view bytes, int channels, const JpegOptions& options);
Tensor decode_png(std::string_view bytes, int channels, DType dtype);
Tensor decode_bmp(std::string_view bytes, int channels);
Tensor decode_gif(std::string_view bytes);
Tensor decode_webp(std::string_view bytes, int channels);

bool is_webp(std::string_view bytes);
/// The height, width and number of components that a JPEG's header states.
Shape jpeg_shape(std::string_view bytes);

// TensorFlow ignores a BMP's palette and masks, and a GIF's screen size and transparency. These
// give the picture that a viewer shows, as uint8[height, width, 4]. A GIF gives its first frame.
Tensor decode_bmp_as_shown(std::string_view bytes);
Tensor decode_gif_as_shown(std::string_view bytes);

/// Throws for a size that no real image has or the limits forbid, before memory is set aside.
void check_image_size(int64_t height, int64_t width, int64_t frames = 1);

}  // namespace tenon
