#pragma once

#include "base/limits.h"
#include "kernels/fft.h"

namespace tenon::core {

/// Plans for transforms of one length. Throws if that is too long, or a plan would not fit in
/// memory.
inline kernels::FftPool plan_fft(int64_t length) {
  // The buffers and twiddle factors. A length with a large prime factor needs more still.
  constexpr size_t kBytesPerPoint = 64;
  require(length <= kernels::kLongestFft, "a transform of length {} is too long", length);
  check_allocation(length, kBytesPerPoint, "a Fourier transform");
  return kernels::FftPool(length);
}

}  // namespace tenon::core
