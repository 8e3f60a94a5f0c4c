// Pictures and sounds, fitted to a model's inputs and made from its outputs.
#pragma once

#include <string>
#include <string_view>

#include "interface.h"

namespace tenon::cli {

/// Whether `bytes` start as a PNG, JPEG, GIF, BMP or WebP file does.
bool is_image(std::string_view bytes);

/// The picture, upright, with the size, channels and layout of `input`.
Tensor image_input(std::string_view bytes, const Endpoint& input, const PixelOptions& options);

/// A WAV file's samples, with the channels and length of `input`.
Tensor audio_input(std::string_view bytes, const Endpoint& input);

/// The pixels of a model's output, as uint8[height, width, channels].
Tensor output_image(const Tensor& output, const PixelOptions& options);

}  // namespace tenon::cli
