// The SIMD loops of Fourier transforms. Each lane of a vector holds a different signal, so the
// butterflies need no shuffles and serve every length alike.
#pragma once

#include <complex>
#include <vector>

#include "base/integers.h"

namespace tenon::kernels {

enum class FftDirection : uint8_t { kForward, kInverse };

/// The largest prime factor of a length that butterflies can do.
inline constexpr int64_t kLargestRadix = 127;
/// A multiple of this many signals fills whole vectors on every target.
inline constexpr int64_t kSignalsAtOnce = 16;

/// Signals along one axis of an array. They come in blocks of `inner`, which start at neighbouring
/// elements and have their samples `inner` apart.
template <class Element>
struct Signals {
  Element* data;
  int64_t block_stride;
  int64_t inner = 1;

  Element* start(int64_t signal) const {
    return data + signal / inner * block_stride + signal % inner;
  }
  operator Signals<const Element>() const { return {data, block_stride, inner}; }
};

/// A transform by decimation in frequency, which works in place and leaves its results shuffled.
template <class T>
struct ButterflyPlan {
  std::vector<int64_t> radices;
  /// The powers of exp(-2 pi i / length).
  std::vector<std::complex<T>> roots;
  /// Where each frequency is left.
  std::vector<int32_t> places;

  int64_t length() const { return std::ssize(places); }
};

template <class T>
struct FourierLoops {
  using Complex = std::complex<T>;

  /// Transforms the signals from `begin` up to `end`.
  void (*transform)(const ButterflyPlan<T>& plan, FftDirection direction, Signals<const Complex> in,
                    Signals<Complex> out, int64_t begin, int64_t end);
  /// Multiplies `values` by `factors`, or in the inverse direction by their conjugates.
  void (*multiply)(FftDirection direction, const Complex* factors, Complex* values, int64_t count);
  /// Going forward, makes the bins from 1 to `half - 1` of a real signal's spectrum from the
  /// transform of its pairs of samples. The inverse undoes that. `out` may be `in`.
  void (*untangle)(FftDirection direction, const Complex* factors, const Complex* in, Complex* out,
                   int64_t half);
};

/// Those for the best SIMD target.
template <class T>
FourierLoops<T> fourier_loops();
template <>
FourierLoops<float> fourier_loops();
template <>
FourierLoops<double> fourier_loops();

}  // namespace tenon::kernels
