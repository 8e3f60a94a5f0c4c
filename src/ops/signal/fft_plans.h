#pragma once

#include "base/fail.h"
#include "base/limits.h"
#include "kernels/fourier/fft.h"

namespace tenon::core {

/// A `kernels::Fft` or `kernels::RealFft`. Throws if the length is too long, or the plan would not
/// fit in memory.
template <class Plan>
Plan plan_fft(int64_t length, int64_t count) {
  // The twiddle factors. A length with a large prime factor needs the most.
  constexpr size_t kBytesPerPoint = 8 * sizeof(typename Plan::Complex);
  require(length <= kernels::kLongestFft, "a transform of length {} is too long", length);
  check_allocation(length, kBytesPerPoint, "a Fourier transform");
  return Plan(length, count);
}

}  // namespace tenon::core
