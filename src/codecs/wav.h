#pragma once

#include <string>
#include <string_view>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {

struct Audio {
  /// float32 from -1 to 1, as [frames, channels].
  Tensor samples;
  int32_t sample_rate;
};

/// Whether `bytes` start as a WAV file does.
bool is_wav(std::string_view bytes);

/// Reads a WAV file of 16-bit PCM, and throws for any other, as TensorFlow does.
Audio decode_wav(std::string_view bytes);

/// Also reads PCM of 8, 24 and 32 bits, floats of 32 and 64 bits, the extensible header, and a
/// file that was written to a pipe, whose header does not have its sizes.
Audio decode_any_wav(std::string_view bytes);

/// A WAV file of 16-bit PCM. Samples beyond -1 and 1 are clipped.
std::string encode_wav(const Audio& audio);

}  // namespace tenon
