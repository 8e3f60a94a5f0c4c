#pragma once

#include <string_view>

#include "tenon/tensor.h"

namespace tenon {

/// `image`, a [height, width, channels] decoded from `file`, turned and mirrored as the EXIF data
/// of a JPEG or PNG file says to show it. Damaged EXIF data is ignored, as viewers ignore it.
Tensor upright(const Tensor& image, std::string_view file);

}  // namespace tenon
