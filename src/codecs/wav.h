#pragma once

#include <string_view>

#include "base/integers.h"
#include "tenon/tensor.h"

namespace tenon {

struct Audio {
  /// float32 from -1 to 1, as [frames, channels].
  Tensor samples;
  int32_t sample_rate;
};

/// Reads a WAV file of 16-bit PCM, and throws for any other.
Audio decode_wav(std::string_view bytes);

}  // namespace tenon
