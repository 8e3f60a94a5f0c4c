// Discrete Fourier transforms of any length, in O(n log n). `T` is float or double.
//
// A plan is made once and may then be used by many threads at once. An inverse transform divides by
// the length. No signal's result depends on the values of another.
#pragma once

#include <memory>
#include <vector>

#include "base/threads.h"
#include "kernels/fourier/butterflies.h"

namespace tenon::kernels {

inline constexpr int64_t kLongestFft = int64_t{1} << 27;

template <class T>
class Fft {
 public:
  using Complex = std::complex<T>;

  /// `length` is from 1 to `kLongestFft`. `count` is about how many signals a call will bring.
  Fft(int64_t length, int64_t count);

  int64_t length() const { return length_; }

  /// `out` may be `in`, if the two have one layout.
  void transform(FftDirection direction, Signals<const Complex> in, Signals<Complex> out,
                 int64_t count, const Threads& threads) const;

 private:
  void plan_two_steps(int64_t height);
  void plan_chirp(int64_t count);
  void transform_in_two_steps(FftDirection direction, const Complex* in, Complex* out,
                              Complex* spare, const Threads& threads) const;
  void transform_by_chirp(FftDirection direction, Signals<Complex> padded, int64_t count,
                          const Threads& threads) const;

  int64_t length_;
  /// One plan for a short signal, and one for each side of the matrix that a long one is taken as.
  std::vector<ButterflyPlan<T>> steps_;
  /// The twiddle factors between two steps, or the chirp.
  std::vector<Complex> factors_;
  /// A length with a large prime factor has no steps, but a longer transform and the spectrum of
  /// the chirp's conjugate.
  std::unique_ptr<Fft> padded_;
  std::vector<Complex> response_;
};

/// Transforms of contiguous real signals. A spectrum holds the frequencies that are not negative.
template <class T>
class RealFft {
 public:
  using Complex = std::complex<T>;

  RealFft(int64_t length, int64_t count);

  int64_t length() const { return length_; }
  int64_t bins() const { return length_ / 2 + 1; }

  void forward(const T* signals, Complex* spectra, int64_t count, const Threads& threads) const;
  void inverse(const Complex* spectra, T* signals, int64_t count, const Threads& threads) const;

 private:
  int64_t length_;
  /// Of half the length if that is even, since two samples then make one complex number.
  Fft<T> complex_;
  std::vector<Complex> factors_;
};

}  // namespace tenon::kernels
