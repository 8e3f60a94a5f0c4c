// Short signals go straight to the butterflies, many at a time. A long signal is taken as a matrix,
// whose columns and then rows are short signals (the four-step method). For a length with a large
// prime factor, Bluestein's method restates the transform as a convolution with a chirp.
#include "kernels/fourier/fft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "tensor/tensors.h"

namespace tenon::kernels {
namespace {

using enum FftDirection;

// A tile of longer signals would not stay in the L2 cache.
constexpr int64_t kLongestTile = 4096;
// From this length on, the sides of one signal's matrix fill the lanes that few signals leave idle.
constexpr int64_t kShortestMatrix = kSignalsAtOnce * kSignalsAtOnce;

/// The powers of exp(-2 pi i / order). Each is the product of two from short tables.
class Roots {
 public:
  explicit Roots(int64_t order) : shift_(std::bit_width(static_cast<uint64_t>(order)) / 2) {
    for (int64_t k = 0; k < int64_t{1} << shift_; ++k) fine_.push_back(compute(k, order));
    for (int64_t k = 0; k < order; k += std::ssize(fine_)) coarse_.push_back(compute(k, order));
  }

  /// `power` is less than the order.
  complex128 operator[](int64_t power) const {
    return coarse_[power >> shift_] * fine_[power & (std::ssize(fine_) - 1)];
  }

  /// Whole quarter turns are exact, and leave a small angle, which has a small error.
  static complex128 compute(int64_t power, int64_t order) {
    const int64_t quarters = (4 * power + order / 2) / order;
    const double rest =
        static_cast<double>(4 * power - quarters * order) / static_cast<double>(order);
    complex128 root = std::polar(1.0, -std::numbers::pi / 2 * rest);
    for (int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
    return root;
  }

 private:
  int shift_;
  std::vector<complex128> fine_;
  std::vector<complex128> coarse_;
};

/// The factors of `length` for which there are butterflies. Any others are left out.
std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= std::min(length, kLargestRadix); ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return radices;
}

bool suits_butterflies(int64_t length) {
  for (const int64_t radix : radices_of(length)) length /= radix;
  return length == 1;
}

template <class T>
ButterflyPlan<T> plan_butterflies(int64_t length) {
  ButterflyPlan<T> plan{.radices = radices_of(length), .roots = {}, .places = {0}};
  for (int64_t k = 0; k < length; ++k) plan.roots.emplace_back(Roots::compute(k, length));
  // A frequency's place is its digits, read backwards.
  for (const int64_t radix : plan.radices) {
    length /= radix;
    const int64_t known = plan.length();
    for (int64_t i = known; i < known * radix; ++i) {
      plan.places.push_back(static_cast<int32_t>(plan.places[i - known] + length));
    }
  }
  return plan;
}

double transform_cycles(int64_t length) {
  return static_cast<double>(length) * (2 + std::log2(length) / 4);
}

/// Calls `body(begin, end)` on ranges of signals that start at whole vectors.
void for_each_tile(int64_t count, int64_t length, const Threads& threads,
                   FunctionRef<void(int64_t, int64_t)> body) {
  threads.for_ranges(ceil_div(count, kSignalsAtOnce), kSignalsAtOnce * transform_cycles(length),
                     [&](int64_t begin, int64_t end) {
                       for (int64_t tile = begin; tile < end; ++tile) {
                         body(tile * kSignalsAtOnce, std::min(count, (tile + 1) * kSignalsAtOnce));
                       }
                     });
}

/// Calls `body(first, count, threads)` on groups of signals that stay in the cache from one pass to
/// the next. If the groups are too few to share out, each gets all the threads.
void for_each_group(int64_t count, int64_t length, const Threads& threads,
                    FunctionRef<void(int64_t, int64_t, const Threads&)> body) {
  const int64_t size = length <= kLongestTile ? kSignalsAtOnce : 1;
  const int64_t groups = ceil_div(count, size);
  const bool shares_groups = groups >= threads.count();
  (shares_groups ? threads : Threads(1))
      .for_ranges(groups, static_cast<double>(size) * transform_cycles(length),
                  [&](int64_t begin, int64_t end) {
                    for (int64_t first = begin * size; first < end * size; first += size) {
                      body(first, std::min(size, count - first),
                           shares_groups ? Threads(1) : threads);
                    }
                  });
}

template <class Complex>
void copy_signal(const Complex* from, int64_t from_step, Complex* to, int64_t to_step,
                 int64_t length) {
  for (int64_t i = 0; i < length; ++i) to[i * to_step] = from[i * from_step];
}

}  // namespace

template <class T>
Fft<T>::Fft(int64_t length, int64_t count) : length_(length) {
  if (!suits_butterflies(length)) {
    plan_chirp(count);
  } else if (length > kLongestTile || (length >= kShortestMatrix && count <= kSignalsAtOnce / 4)) {
    auto height = static_cast<int64_t>(std::sqrt(length));
    while (length % height != 0) --height;
    plan_two_steps(height);
  } else {
    steps_.push_back(plan_butterflies<T>(length));
  }
}

template <class T>
void Fft<T>::plan_two_steps(int64_t height) {
  const int64_t width = length_ / height;
  steps_ = {plan_butterflies<T>(height), plan_butterflies<T>(width)};
  const Roots roots(length_);
  factors_.reserve(length_);
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < width; ++column) factors_.emplace_back(roots[row * column]);
  }
}

template <class T>
void Fft<T>::plan_chirp(int64_t count) {
  auto size = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(2 * length_)));
  if (size / 4 * 3 >= 2 * length_) size = size / 4 * 3;
  padded_ = std::make_unique<Fft>(size, count);
  response_.resize(size);
  const Roots roots(2 * length_);
  factors_.reserve(length_);
  for (int64_t i = 0; i < length_; ++i) {
    factors_.emplace_back(roots[i * i % (2 * length_)]);
    response_[i] = response_[(size - i) % size] = std::conj(factors_.back());
  }
  const Signals<Complex> response{response_.data(), size};
  padded_->transform(kForward, response, response, 1, Threads(1));
}

template <class T>
void Fft<T>::transform_in_two_steps(FftDirection direction, const Complex* in, Complex* out,
                                    Complex* spare, const Threads& threads) const {
  const FourierLoops<T> loops = fourier_loops<T>();
  const int64_t height = steps_[0].length();
  const int64_t width = steps_[1].length();
  for_each_tile(width, height, threads, [&](int64_t begin, int64_t end) {
    loops.transform(steps_[0], direction, {in, 0, width}, {spare, 0, width}, begin, end);
  });
  for_each_tile(height, width, threads, [&](int64_t begin, int64_t end) {
    loops.multiply(direction, &factors_[begin * width], spare + begin * width,
                   (end - begin) * width);
    loops.transform(steps_[1], direction, {spare, width}, {out, 0, height}, begin, end);
  });
}

// The chirp is symmetric, so conjugating it conjugates its spectrum.
template <class T>
void Fft<T>::transform_by_chirp(FftDirection direction, Signals<Complex> padded, int64_t count,
                                const Threads& threads) const {
  const auto multiply_by = [&](const std::vector<Complex>& factors) {
    for (int64_t i = 0; i < count; ++i) {
      fourier_loops<T>().multiply(direction, factors.data(), padded.start(i), std::ssize(factors));
    }
  };
  multiply_by(factors_);
  padded_->transform(kForward, padded, padded, count, threads);
  multiply_by(response_);
  padded_->transform(kInverse, padded, padded, count, threads);
  multiply_by(factors_);
}

template <class T>
void Fft<T>::transform(FftDirection direction, Signals<const Complex> in, Signals<Complex> out,
                       int64_t count, const Threads& threads) const {
  if (steps_.size() == 1) {
    const auto transform_tile = fourier_loops<T>().transform;
    return for_each_tile(count, length_, threads, [&](int64_t begin, int64_t end) {
      transform_tile(steps_[0], direction, in, out, begin, end);
    });
  }
  if (padded_ == nullptr) {
    return for_each_group(count, length_, threads, [&](int64_t first, int64_t size, Threads inner) {
      const bool are_rows = in.inner == 1 && out.inner == 1;
      Tensor memory = uninitialized(kDTypeOf<Complex>, {are_rows ? 1 : 2, length_});
      auto* const spare = memory.data<Complex>();
      for (int64_t i = first; i < first + size; ++i) {
        if (are_rows) {
          transform_in_two_steps(direction, in.start(i), out.start(i), spare, inner);
          continue;
        }
        Complex* const row = spare + length_;
        copy_signal(in.start(i), in.inner, row, 1, length_);
        transform_in_two_steps(direction, row, row, spare, inner);
        copy_signal(row, 1, out.start(i), out.inner, length_);
      }
    });
  }
  const T scale = direction == kForward ? 1 : 1 / static_cast<T>(length_);
  const int64_t full = padded_->length();
  for_each_group(count, full, threads, [&](int64_t first, int64_t size, Threads inner) {
    Tensor memory(kDTypeOf<Complex>, {size, full});
    const Signals<Complex> padded{memory.data<Complex>(), full};
    for (int64_t i = 0; i < size; ++i) {
      copy_signal(in.start(first + i), in.inner, padded.start(i), 1, length_);
    }
    transform_by_chirp(direction, padded, size, inner);
    for (int64_t i = 0; i < size; ++i) {
      const Complex* const from = padded.start(i);
      Complex* const to = out.start(first + i);
      for (int64_t k = 0; k < length_; ++k) to[k * out.inner] = from[k] * scale;
    }
  });
}

template <class T>
RealFft<T>::RealFft(int64_t length, int64_t count)
    : length_(length), complex_(length % 2 == 0 ? length / 2 : length, count) {
  if (length % 2 != 0) return;
  const Roots roots(length);
  for (int64_t k = 0; k <= length / 4; ++k)
    factors_.emplace_back(roots[k].imag(), -roots[k].real());
}

template <class T>
void RealFft<T>::forward(const T* signals, Complex* spectra, int64_t count,
                         const Threads& threads) const {
  const int64_t half = length_ / 2;
  for_each_group(count, complex_.length(), threads,
                 [&](int64_t first, int64_t size, Threads inner) {
                   const T* const in = signals + first * length_;
                   const Signals<Complex> out{spectra + first * bins(), bins()};
                   if (length_ % 2 != 0) {
                     Tensor memory = uninitialized(kDTypeOf<Complex>, {size, length_});
                     const Signals<Complex> whole{memory.data<Complex>(), length_};
                     std::copy_n(in, size * length_, whole.data);
                     complex_.transform(kForward, whole, whole, size, inner);
                     for (int64_t i = 0; i < size; ++i) {
                       std::copy_n(whole.start(i), bins(), out.start(i));
                       out.start(i)->imag(0);
                     }
                     return;
                   }
                   complex_.transform(kForward, {reinterpret_cast<const Complex*>(in), half}, out,
                                      size, inner);
                   const auto untangle = fourier_loops<T>().untangle;
                   for (Complex* row = out.data; row < out.data + size * bins(); row += bins()) {
                     untangle(kForward, factors_.data(), row, row, half);
                     row[half] = row->real() - row->imag();
                     row[0] = row->real() + row->imag();
                   }
                 });
}

// The imaginary parts of the bins that are their own opposites are ignored.
template <class T>
void RealFft<T>::inverse(const Complex* spectra, T* signals, int64_t count,
                         const Threads& threads) const {
  const int64_t half = length_ / 2;
  for_each_group(
      count, complex_.length(), threads, [&](int64_t first, int64_t size, Threads inner) {
        const Complex* row = spectra + first * bins();
        T* const out = signals + first * length_;
        if (length_ % 2 != 0) {
          Tensor memory = uninitialized(kDTypeOf<Complex>, {size, length_});
          const Signals<Complex> whole{memory.data<Complex>(), length_};
          for (int64_t i = 0; i < size; ++i, row += bins()) {
            Complex* const to = whole.start(i);
            to[0] = row->real();
            for (int64_t k = 1; k <= half; ++k) to[length_ - k] = std::conj(to[k] = row[k]);
          }
          complex_.transform(kInverse, whole, whole, size, inner);
          for (int64_t i = 0; i < size * length_; ++i) out[i] = whole.data[i].real();
          return;
        }
        const Signals<Complex> pairs{reinterpret_cast<Complex*>(out), half};
        const auto untangle = fourier_loops<T>().untangle;
        for (Complex* to = pairs.data; to < pairs.data + size * half; to += half, row += bins()) {
          untangle(kInverse, factors_.data(), row, to, half);
          to[0] = {(row->real() + row[half].real()) / 2, (row->real() - row[half].real()) / 2};
        }
        complex_.transform(kInverse, pairs, pairs, size, inner);
      });
}

template class Fft<float>;
template class Fft<double>;
template class RealFft<float>;
template class RealFft<double>;

}  // namespace tenon::kernels
