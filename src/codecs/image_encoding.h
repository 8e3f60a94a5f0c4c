// Encoding an image laid out as [height, width, channels].
#pragma once

#include <string>
#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// Takes uint8 or uint16 with 1 to 4 channels. `compression` is from 0 to 9, or -1 for zlib's own.
std::string encode_png(const Tensor& image, int compression);

struct JpegEncoding {
  /// From 0 to 100.
  int quality = 95;
  bool progressive = false;
  bool optimize_size = false;
  bool chroma_downsampling = true;
  /// Pixels to the inch, or to the centimetre.
  int x_density = 300;
  int y_density = 300;
  bool is_density_metric = false;
  std::string_view xmp_metadata = {};
};

/// Takes uint8 with 1 or 3 channels.
std::string encode_jpeg(const Tensor& image, const JpegEncoding& options);

}  // namespace tenon
