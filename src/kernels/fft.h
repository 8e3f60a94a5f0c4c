// Discrete Fourier transforms of any length, in O(n log n). They compute in float64.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/threads.h"
#include "tensor/dtypes.h"

namespace tenon::kernels {

inline constexpr int64_t kLongestFft = int64_t{1} << 27;

/// A plan and its buffers, for one thread at a time. Fill a buffer, transform, and read another.
class Fft {
 public:
  /// `length` is from 1 to `kLongestFft`.
  explicit Fft(int64_t length);
  ~Fft();
  Fft(const Fft&) = delete;
  Fft& operator=(const Fft&) = delete;

  std::span<double> real_signal() { return real_signal_; }
  std::span<complex128> signal() { return signal_; }
  std::span<complex128> spectrum() { return spectrum_; }
  /// The frequencies that are not negative, which are all that a real signal needs.
  std::span<complex128> half_spectrum() { return spectrum().first(spectrum_.size() / 2 + 1); }

  /// From `signal` to `spectrum`, and back.
  void forward();
  void inverse();
  /// From `real_signal` to `half_spectrum`, and back.
  void forward_real();
  void inverse_real();

 private:
  class Engine;

  std::vector<double> real_signal_;
  std::vector<complex128> signal_;
  std::vector<complex128> spectrum_;
  std::unique_ptr<Engine> engine_;
};

/// The plans for one length: as many as have been in use at once.
class FftPool {
 public:
  explicit FftPool(int64_t length) : length_(length) {}

  int64_t length() const { return length_; }

  /// Calls `transform(fft, row)` for each of `rows`, with a plan that no other thread is using.
  void for_each_row(int64_t rows, const Threads& threads,
                    FunctionRef<void(Fft&, int64_t)> transform) const;

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<std::unique_ptr<Fft>> plans;
  };

  std::unique_ptr<Fft> take() const;

  int64_t length_;
  std::unique_ptr<Idle> idle_ = std::make_unique<Idle>();
};

}  // namespace tenon::kernels
