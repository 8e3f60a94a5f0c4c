#include "kernels/fourier/butterflies.h"

#include <algorithm>
#include <array>

#include "kernels/scratch.h"
#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/fourier/butterflies.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// A complex number in each lane.
template <class D>
struct Point {
  using T = hn::TFromD<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  hn::Vec<D> re;
  hn::Vec<D> im;

  // GCC would not compile a default constructor for the target, as NEON's vectors need.
  HWY_INLINE Point() {}  // NOLINT(modernize-use-equals-default)
  HWY_INLINE Point(hn::Vec<D> real, hn::Vec<D> imaginary) : re(real), im(imaginary) {}

  static HWY_INLINE Point all(std::complex<T> x) {
    return {hn::Set(D(), x.real()), hn::Set(D(), x.imag())};
  }
  /// From a vector of real parts, and then one of imaginary parts.
  static HWY_INLINE Point load(const T* from) {
    return {hn::Load(D(), from), hn::Load(D(), from + kLanes)};
  }
  static HWY_INLINE Point load(const std::complex<T>* from) {
    Point x;
    hn::LoadInterleaved2(D(), reinterpret_cast<const T*>(from), x.re, x.im);
    return x;
  }
  HWY_INLINE void store(T* to) const {
    hn::Store(re, D(), to);
    hn::Store(im, D(), to + kLanes);
  }
  HWY_INLINE void store(std::complex<T>* to) const {
    hn::StoreInterleaved2(re, im, D(), reinterpret_cast<T*>(to));
  }

  HWY_INLINE Point operator+(Point x) const { return {re + x.re, im + x.im}; }
  HWY_INLINE Point operator-(Point x) const { return {re - x.re, im - x.im}; }
  HWY_INLINE Point operator*(Point x) const {
    return {hn::NegMulAdd(im, x.im, re * x.re), hn::MulAdd(re, x.im, im * x.re)};
  }
  HWY_INLINE Point operator*(T x) const { return {re * hn::Set(D(), x), im * hn::Set(D(), x)}; }
  HWY_INLINE Point plus_multiple(T factor, Point x) const {
    return {hn::MulAdd(hn::Set(D(), factor), x.re, re), hn::MulAdd(hn::Set(D(), factor), x.im, im)};
  }
  HWY_INLINE Point plus_i_times(Point x) const { return {re - x.im, im + x.re}; }
  HWY_INLINE Point minus_i_times(Point x) const { return {re + x.im, im - x.re}; }
  HWY_INLINE Point conjugate() const { return {re, hn::Neg(im)}; }
  HWY_INLINE Point conjugate_if(bool condition) const { return condition ? conjugate() : *this; }
  HWY_INLINE Point reversed() const { return {hn::Reverse(D(), re), hn::Reverse(D(), im)}; }
};

/// Transforms a tile, which is a point for each sample of as many signals as there are lanes.
template <class T>
class Tile {
 public:
  using Complex = std::complex<T>;

  static void transform(const ButterflyPlan<T>& plan, FftDirection direction,
                        Signals<const Complex> in, Signals<Complex> out, int64_t begin,
                        int64_t end) {
    const int64_t length = plan.length();
    thread_local Scratch<T> scratch;
    T* const tile = scratch.reserve((length + kSamplesAtOnce) * kSize);
    for (int64_t first = begin; first < end; first += kLanes) {
      const int64_t count = std::min(kLanes, end - first);
      read(in, first, count, length, tile);
      if (length > 1) decimate(plan, 0, tile, length, 1);
      for (int64_t sample = 0; sample < length; sample += kSamplesAtOnce) {
        const int64_t samples = std::min(kSamplesAtOnce, length - sample);
        T* const ordered = tile + length * kSize;
        put_in_order(plan, direction, tile, sample, samples, ordered);
        write(ordered, {out.data + sample * out.inner, out.block_stride, out.inner}, first, count,
              samples);
      }
    }
  }

 private:
  using P = Point<hn::ScalableTag<T>>;
  static constexpr int64_t kLanes = P::kLanes;
  static constexpr int64_t kSize = 2 * kLanes;
  // The samples that are moved in or out at once stay in the L1 cache.
  static constexpr int64_t kSamplesAtOnce = 32;
  static constexpr int64_t kSamplesAhead = 8;

  static void transpose(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t rows,
                        int64_t columns) {
    if constexpr (sizeof(T) == sizeof(uint32_t)) {
      transpose_words(reinterpret_cast<const uint32_t*>(from), from_stride,
                      reinterpret_cast<uint32_t*>(to), to_stride, rows, columns);
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t c = 0; c < columns; ++c) to[c * to_stride + row] = from[row * from_stride + c];
      }
    }
  }

  static bool are_neighbours(Signals<const Complex> signals, int64_t first, int64_t count) {
    return count == kLanes && first % signals.inner + count <= signals.inner;
  }

  /// The processor's own prefetching does not follow strides beyond a page.
  static HWY_INLINE void prefetch(const Complex* point) {
    __builtin_prefetch(point);
    __builtin_prefetch(point + kLanes / 2);
    __builtin_prefetch(point + kLanes - 1);
  }

  static void read(Signals<const Complex> in, int64_t first, int64_t count, int64_t length,
                   T* tile) {
    if (are_neighbours(in, first, count)) {
      const Complex* from = in.start(first);
      for (int64_t i = 0; i < length; ++i) {
        prefetch(from + std::min(i + kSamplesAhead, length - 1) * in.inner);
        P::load(from + i * in.inner).store(tile + i * kSize);
      }
    } else if (in.inner == 1) {
      transpose(reinterpret_cast<const T*>(in.start(first)), 2 * in.block_stride, tile, kLanes,
                count, 2 * length);
    } else {
      for (int64_t lane = 0; lane < count; ++lane) {
        const Complex* from = in.start(first + lane);
        for (int64_t i = 0; i < length; ++i) {
          tile[i * kSize + lane] = from[i * in.inner].real();
          tile[i * kSize + kLanes + lane] = from[i * in.inner].imag();
        }
      }
    }
  }

  static void write(const T* tile, Signals<Complex> out, int64_t first, int64_t count,
                    int64_t length) {
    if (are_neighbours(out, first, count)) {
      Complex* to = out.start(first);
      for (int64_t i = 0; i < length; ++i) prefetch(to + i * out.inner);
      for (int64_t i = 0; i < length; ++i) P::load(tile + i * kSize).store(to + i * out.inner);
    } else if (out.inner == 1) {
      transpose(tile, kLanes, reinterpret_cast<T*>(out.start(first)), 2 * out.block_stride,
                2 * length, count);
    } else {
      for (int64_t lane = 0; lane < count; ++lane) {
        Complex* to = out.start(first + lane);
        for (int64_t i = 0; i < length; ++i) {
          to[i * out.inner] = {tile[i * kSize + lane], tile[i * kSize + kLanes + lane]};
        }
      }
    }
  }

  /// The inverse is the forward transform, scaled and read backwards from the first element.
  static void put_in_order(const ButterflyPlan<T>& plan, FftDirection direction, const T* tile,
                           int64_t first, int64_t count, T* to) {
    const bool is_forward = direction == FftDirection::kForward;
    const int64_t length = plan.length();
    const int32_t* const places = plan.places.data();
    const T scale = is_forward ? 1 : 1 / static_cast<T>(length);
    for (int64_t i = first; i < first + count; ++i, to += kSize) {
      (P::load(tile + places[is_forward || i == 0 ? i : length - i] * kSize) * scale).store(to);
    }
  }

  /// Does the stages from `stage` on for `length` points, whose roots of unity lie `step` apart in
  /// the plan's. It goes depth first, so that the later stages find their points in the cache.
  static void decimate(const ButterflyPlan<T>& plan, size_t stage, T* points, int64_t length,
                       int64_t step) {
    constexpr int64_t kCachedPoints = 256;
    for (int64_t blocks = 1; stage < plan.radices.size(); ++stage) {
      const int64_t radix = plan.radices[stage];
      const Stage work{plan.roots.data(), radix, length / radix, step};
      switch (radix) {
        case 2: run_stage<2>(work, points, blocks); break;
        case 3: run_stage<3>(work, points, blocks); break;
        case 4: run_stage<4>(work, points, blocks); break;
        case 5: run_stage<5>(work, points, blocks); break;
        default: run_stage<0>(work, points, blocks);
      }
      const bool is_cached = length <= kCachedPoints;
      length = work.span;
      step *= radix;
      blocks *= radix;
      if (is_cached) continue;
      for (int64_t block = 0; block < radix; ++block) {
        decimate(plan, stage + 1, points + block * length * kSize, length, step);
      }
      return;
    }
  }

  struct Stage {
    const Complex* roots;
    int64_t radix;
    int64_t span;  // Between the points of a butterfly.
    int64_t step;
  };

  /// With a `kRadix` of zero, the radix is any odd number.
  template <int kRadix>
  static void run_stage(Stage stage, T* points, int64_t blocks) {
    const int64_t radix = kRadix != 0 ? kRadix : stage.radix;
    const int64_t gap = stage.span * kSize;
    std::array<Complex, kRadix != 0 ? kRadix : kLargestRadix> turns;
    for (int64_t k = 0; k < radix; ++k) turns[k] = stage.roots[k * stage.span * stage.step];
    for (int64_t block = 0; block < blocks; ++block, points += radix * gap) {
      butterfly<kRadix, false>(radix, turns.data(), points, gap, stage.roots, 0);
      for (int64_t i = 1; i < stage.span; ++i) {
        butterfly<kRadix, true>(radix, turns.data(), points + i * kSize, gap, stage.roots,
                                i * stage.step);
      }
    }
  }

  /// A transform of `radix` points, `gap` apart, whose own roots of unity are `turns`. Result `k`
  /// is then multiplied by the twiddle factor `roots[k * angle]`.
  template <int kRadix, bool kTwiddles>
  static HWY_INLINE void butterfly(int64_t radix, const Complex* turns, T* points, int64_t gap,
                                   const Complex* roots, int64_t angle) {
    const auto get = [&](int64_t k) HWY_ATTR { return P::load(points + k * gap); };
    const auto put = [&](int64_t k, P x) HWY_ATTR {
      (kTwiddles ? x * P::all(roots[k * angle]) : x).store(points + k * gap);
    };
    const P first = get(0);
    if constexpr (kRadix == 2) {
      const P second = get(1);
      (first + second).store(points);
      put(1, first - second);
    } else if constexpr (kRadix == 4) {
      const P even_sum = first + get(2);
      const P even_difference = first - get(2);
      const P odd_sum = get(1) + get(3);
      const P odd_difference = get(1) - get(3);
      (even_sum + odd_sum).store(points);
      put(1, even_difference.minus_i_times(odd_difference));
      put(2, even_sum - odd_sum);
      put(3, even_difference.plus_i_times(odd_difference));
    } else {
      // Opposite points share their cosines and sines, and so do opposite results.
      constexpr int64_t kMostPairs = (kRadix != 0 ? kRadix : kLargestRadix) / 2;
      const int64_t pairs = kRadix != 0 ? kMostPairs : radix / 2;
      P sums[kMostPairs];
      P differences[kMostPairs];
      P total = first;
      for (int64_t j = 0; j < pairs; ++j) {
        sums[j] = get(j + 1) + get(radix - 1 - j);
        differences[j] = get(j + 1) - get(radix - 1 - j);
        total = total + sums[j];
      }
      total.store(points);
      for (int64_t k = 1; k <= pairs; ++k) {
        P even = first;
        P odd = P::all(0);
        for (int64_t j = 0, turn = k; j < pairs; ++j, turn += turn + k < radix ? k : k - radix) {
          even = even.plus_multiple(turns[turn].real(), sums[j]);
          odd = odd.plus_multiple(turns[turn].imag(), differences[j]);
        }
        put(k, even.plus_i_times(odd));
        put(radix - k, even.minus_i_times(odd));
      }
    }
  }
};

/// Calls `visit(point, i)` for the indices from `begin` up to `end`, a vector at a time and then
/// singly. `point` is there to give its type.
template <class T, class Visit>
HWY_INLINE void for_each_point(int64_t begin, int64_t end, const Visit& visit) {
  using Wide = Point<hn::ScalableTag<T>>;
  for (; begin + Wide::kLanes <= end; begin += Wide::kLanes) visit(Wide::all(0), begin);
  for (; begin < end; ++begin) visit(Point<hn::CappedTag<T, 1>>::all(0), begin);
}

template <class T>
void multiply(FftDirection direction, const std::complex<T>* factors, std::complex<T>* values,
              int64_t count) {
  const bool is_inverse = direction == FftDirection::kInverse;
  for_each_point<T>(0, count, [=]<class P>(P, int64_t i) HWY_ATTR {
    (P::load(values + i) * P::load(factors + i).conjugate_if(is_inverse)).store(values + i);
  });
}

template <class T>
void untangle(FftDirection direction, const std::complex<T>* factors, const std::complex<T>* in,
              std::complex<T>* out, int64_t half) {
  const bool is_inverse = direction == FftDirection::kInverse;
  for_each_point<T>(1, half / 2 + 1, [=]<class P>(P, int64_t k) HWY_ATTR {
    const int64_t opposite = half - k - (P::kLanes - 1);
    const P low = P::load(in + k) * T{0.5};
    const P high = P::load(in + opposite).reversed().conjugate() * T{0.5};
    const P even = low + high;
    const P odd = (low - high) * P::load(factors + k).conjugate_if(is_inverse);
    (even + odd).store(out + k);
    (even - odd).conjugate().reversed().store(out + opposite);
  });
}

FourierLoops<float> float_loops() {
  return {Tile<float>::transform, multiply<float>, untangle<float>};
}
FourierLoops<double> double_loops() {
  return {Tile<double>::transform, multiply<double>, untangle<double>};
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

template <>
FourierLoops<float> fourier_loops() {
  return HWY_DYNAMIC_DISPATCH(float_loops)();
}

template <>
FourierLoops<double> fourier_loops() {
  return HWY_DYNAMIC_DISPATCH(double_loops)();
}

}  // namespace tenon::kernels
#endif
