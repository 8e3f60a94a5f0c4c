#include "kernels/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace tenon::kernels {
namespace {

// Eigen spends time in proportion to a length's prime factors, and cannot do a length of 1.
bool suits_eigen(int64_t length) {
  constexpr int64_t kLargestFactor = 31;
  if (length == 1) return false;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor) {
    while (length % factor == 0) length /= factor;
  }
  return length == 1;
}

}  // namespace

/// Eigen's transform. For the lengths that do not suit it, Bluestein's method restates the
/// transform as a convolution with a chirp, which is done at a length that does.
class Fft::Engine {
 public:
  explicit Engine(int64_t length) : length_(length) {
    eigen_.SetFlag(Eigen::FFT<double>::HalfSpectrum);
    if (!suits_eigen(length)) prepare_chirp();
  }

  bool is_direct() const { return chirp_.empty(); }
  Eigen::FFT<double>& eigen() { return eigen_; }

  void forward(const complex128* in, complex128* out) {
    if (is_direct()) return eigen_.fwd(out, in, length_);
    std::ranges::fill(padded_, 0);
    for (int64_t i = 0; i < length_; ++i) padded_[i] = in[i] * chirp_[i];
    eigen_.fwd(product_.data(), padded_.data(), std::ssize(padded_));
    for (size_t i = 0; i < product_.size(); ++i) product_[i] *= response_[i];
    eigen_.inv(padded_.data(), product_.data(), std::ssize(padded_));
    for (int64_t i = 0; i < length_; ++i) out[i] = padded_[i] * chirp_[i];
  }

 private:
  void prepare_chirp() {
    const size_t size = std::bit_ceil(static_cast<size_t>(2 * length_));
    padded_.resize(size);
    product_.resize(size);
    response_.resize(size);
    for (int64_t i = 0; i < length_; ++i) {
      const double half_turns =
          static_cast<double>(i * i % (2 * length_)) / static_cast<double>(length_);
      chirp_.push_back(std::polar(1.0, -std::numbers::pi * half_turns));
      padded_[i] = padded_[(size - i) % size] = std::conj(chirp_.back());
    }
    eigen_.fwd(response_.data(), padded_.data(), std::ssize(padded_));
  }

  int64_t length_;
  Eigen::FFT<double> eigen_;
  std::vector<complex128> chirp_;
  std::vector<complex128> response_;  // The spectrum of the chirp's conjugate.
  std::vector<complex128> padded_;
  std::vector<complex128> product_;
};

Fft::Fft(int64_t length)
    : real_signal_(length),
      signal_(length),
      spectrum_(length),
      engine_(std::make_unique<Engine>(length)) {}

Fft::~Fft() = default;

void Fft::forward() { engine_->forward(signal_.data(), spectrum_.data()); }

// The inverse is the forward transform, scaled and read backwards from the first element.
void Fft::inverse() {
  engine_->forward(spectrum_.data(), signal_.data());
  std::reverse(signal_.begin() + 1, signal_.end());
  const double scale = 1 / static_cast<double>(signal_.size());
  for (complex128& value : signal_) value *= scale;
}

void Fft::forward_real() {
  if (engine_->is_direct()) {
    return engine_->eigen().fwd(spectrum_.data(), real_signal_.data(), std::ssize(real_signal_));
  }
  std::ranges::copy(real_signal_, signal_.begin());
  forward();
}

void Fft::inverse_real() {
  if (engine_->is_direct()) {
    return engine_->eigen().inv(real_signal_.data(), spectrum_.data(), std::ssize(real_signal_));
  }
  const size_t length = spectrum_.size();
  for (size_t i = length / 2 + 1; i < length; ++i) spectrum_[i] = std::conj(spectrum_[length - i]);
  inverse();
  for (size_t i = 0; i < length; ++i) real_signal_[i] = signal_[i].real();
}

std::unique_ptr<Fft> FftPool::take() const {
  std::unique_lock lock(idle_->mutex);
  if (idle_->plans.empty()) {
    lock.unlock();
    return std::make_unique<Fft>(length_);
  }
  std::unique_ptr<Fft> plan = std::move(idle_->plans.back());
  idle_->plans.pop_back();
  return plan;
}

void FftPool::for_each_row(int64_t rows, const Threads& threads,
                           FunctionRef<void(Fft&, int64_t)> transform) const {
  const auto length = static_cast<double>(length_);
  threads.for_ranges(rows, 3 * length * std::log2(length + 1), [&](int64_t begin, int64_t end) {
    std::unique_ptr<Fft> plan = take();
    for (int64_t row = begin; row < end; ++row) transform(*plan, row);
    const std::lock_guard lock(idle_->mutex);
    idle_->plans.push_back(std::move(plan));
  });
}

}  // namespace tenon::kernels
