#include "kernels/pool.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/pool.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

struct Maximum {
  static float start(const PoolCursor&) { return std::numeric_limits<float>::lowest(); }

  // hn::Max would treat NaN differently on each target.
  template <class V>
  static HWY_INLINE V combine(V best, V value) {
    return hn::IfThenElse(hn::Gt(value, best), value, best);
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D, hn::Vec<D> best, int64_t) {
    return best;
  }
};

struct MaximumWithZeros : Maximum {
  static float start(const PoolCursor& cursor) {
    return cursor.meets_padding() ? 0 : Maximum::start(cursor);
  }
};

struct Average {
  static float start(const PoolCursor&) { return 0; }

  template <class V>
  static HWY_INLINE V combine(V sum, V value) {
    return hn::Add(sum, value);
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D d, hn::Vec<D> sum, int64_t count) {
    return hn::Div(sum, hn::Set(d, static_cast<float>(count)));
  }
};

template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const float* from) {
  return hn::LoadU(d, from);
}

template <class D>
HWY_INLINE void store_floats(hn::Vec<D> values, D d, float* to) {
  hn::StoreU(values, d, to);
}

// These two take bfloat16. A maximum is one of the inputs, so it needs no rounding.
template <class D>
HWY_INLINE hn::Vec<D> load_floats(D d, const uint16_t* from) {
  const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), from);
  return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToSigned<D>(), halves)));
}

template <class D>
HWY_INLINE void store_floats(hn::Vec<D> values, D, uint16_t* to) {
  const hn::Rebind<int16_t, D> narrow;
  const auto high = hn::ShiftRight<16>(hn::BitCast(hn::RebindToSigned<D>(), values));
  hn::StoreU(hn::DemoteTo(narrow, high), narrow, reinterpret_cast<int16_t*>(to));
}

/// `kVectors` vectors of one output pixel's channels, which stay in registers throughout.
template <class Rule, int kVectors, class D, class T>
HWY_INLINE void pool_block(D d, const PoolCursor& cursor, int64_t channels, const T* in, T* out) {
  const size_t lanes = hn::Lanes(d);
  hn::Vec<D> results[kVectors];
  for (auto& result : results) result = hn::Set(d, Rule::start(cursor));
  for (int64_t plane = 0; plane < cursor.planes(); ++plane) {
    for (int64_t row = 0; row < cursor.rows(); ++row) {
      const T* run = in + cursor.run_start(plane, row) * channels;
      for (int64_t column = 0; column < cursor.columns(); ++column) {
        for (int v = 0; v < kVectors; ++v) {
          results[v] =
              Rule::combine(results[v], load_floats(d, run + column * channels + v * lanes));
        }
      }
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    store_floats(Rule::finish(d, results[v], cursor.pixel_count()), d, out + v * lanes);
  }
}

/// Makes `count` neighbouring results, which must be enough to fill a vector.
template <class Rule, class D, class T>
HWY_INLINE void pool_floats(D d, const PoolCursor& cursor, int64_t count, int64_t channels,
                            const T* in, T* out) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t c = 0;
  for (; c + 4 * lanes <= count; c += 4 * lanes) {
    pool_block<Rule, 4>(d, cursor, channels, in + c, out + c);
  }
  for (; c < count; c += lanes) {
    const int64_t at = std::min(c, count - lanes);  // The last vector overlaps the one before.
    pool_block<Rule, 1>(d, cursor, channels, in + at, out + at);
  }
}

/// There must be channels enough to fill a vector.
template <class Rule, class D, class T>
void pool_pixels(D d, PoolCursor cursor, int64_t count, int64_t channels, const T* in, T* out) {
  for (; count > 0; --count, cursor.advance(), out += channels) {
    pool_floats<Rule>(d, cursor, channels, channels, in, out);
  }
}

template <class Rule>
void pool(PoolCursor cursor, int64_t count, int64_t channels, const float* in, float* out) {
  const hn::ScalableTag<float> full;
  const auto lanes = static_cast<int64_t>(hn::Lanes(full));
  if (channels >= lanes) return pool_pixels<Rule>(full, cursor, count, channels, in, out);
  while (count > 0) {
    // With few channels, a vector spans the pixels of windows that slide.
    const int64_t pixels = std::min(count, cursor.sliding_pixels());
    const int64_t floats = pixels * channels;
    if (floats >= lanes) {
      pool_floats<Rule>(full, cursor, floats, channels, in, out);
    } else if (floats >= 4) {
      pool_floats<Rule>(hn::CappedTag<float, 4>(), cursor, floats, channels, in, out);
    } else {
      pool_floats<Rule>(hn::CappedTag<float, 1>(), cursor, floats, channels, in, out);
    }
    cursor.advance(pixels);
    count -= pixels;
    out += floats;
  }
}

void max_pixels(const PoolCursor& cursor, int64_t count, int64_t channels, const float* in,
                float* out) {
  pool<Maximum>(cursor, count, channels, in, out);
}

void max_pixels_with_zeros(const PoolCursor& cursor, int64_t count, int64_t channels,
                           const float* in, float* out) {
  pool<MaximumWithZeros>(cursor, count, channels, in, out);
}

void max_rounded_pixels(const PoolCursor& cursor, int64_t count, int64_t channels, bool with_zeros,
                        const uint16_t* in, uint16_t* out) {
  const hn::ScalableTag<float> full;
  with_zeros ? pool_pixels<MaximumWithZeros>(full, cursor, count, channels, in, out)
             : pool_pixels<Maximum>(full, cursor, count, channels, in, out);
}

void average_pixels(const PoolCursor& cursor, int64_t count, int64_t channels, const float* in,
                    float* out) {
  pool<Average>(cursor, count, channels, in, out);
}

/// Does the whole vectors of an output pixel's channels from `c` on, and gives the first channel
/// that is left.
template <class D>
HWY_INLINE int64_t route_vectors(D d, const PoolCursor& cursor, int64_t c, int64_t channels,
                                 const float* in, const float* out_gradient, float* in_gradient) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const int64_t first = cursor.run_start(0, 0);
  for (; c + lanes <= channels; c += lanes) {
    auto best = hn::LoadU(d, in + first * channels + c);
    for (int64_t plane = 0; plane < cursor.planes(); ++plane) {
      for (int64_t row = 0; row < cursor.rows(); ++row) {
        const float* run = in + cursor.run_start(plane, row) * channels + c;
        for (int64_t column = 0; column < cursor.columns(); ++column) {
          best = Maximum::combine(best, hn::LoadU(d, run + column * channels));
        }
      }
    }
    // The best is NaN only if the first element is, which then takes all.
    const auto is_number = hn::Eq(best, best);
    auto left = hn::LoadU(d, out_gradient + c);
    for (int64_t plane = 0; plane < cursor.planes(); ++plane) {
      for (int64_t row = 0; row < cursor.rows(); ++row) {
        int64_t at = cursor.run_start(plane, row) * channels + c;
        for (int64_t column = 0; column < cursor.columns(); ++column, at += channels) {
          const auto passes = hn::AndNot(hn::Eq(hn::LoadU(d, in + at), best), is_number);
          hn::StoreU(hn::Add(hn::LoadU(d, in_gradient + at), hn::IfThenZeroElse(passes, left)), d,
                     in_gradient + at);
          left = hn::IfThenElseZero(passes, left);
        }
      }
    }
  }
  return c;
}

void route_pixels(PoolCursor cursor, int64_t count, int64_t channels, const float* in,
                  const float* out_gradient, float* in_gradient) {
  for (; count > 0; --count, cursor.advance(), out_gradient += channels) {
    const int64_t done =
        route_vectors(hn::ScalableTag<float>(), cursor, 0, channels, in, out_gradient, in_gradient);
    route_vectors(hn::CappedTag<float, 1>(), cursor, done, channels, in, out_gradient, in_gradient);
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {
namespace {

HWY_EXPORT(max_pixels);
HWY_EXPORT(max_pixels_with_zeros);
HWY_EXPORT(max_rounded_pixels);
HWY_EXPORT(average_pixels);
HWY_EXPORT(route_pixels);

double cycles_per_pixel(const Window& window, int64_t channels) {
  return static_cast<double>(window.taps()) * static_cast<double>(channels + 8) / 4;
}

void share_pixels(void (*kernel)(const PoolCursor&, int64_t, int64_t, const float*, float*),
                  const Window& window, int64_t channels, const float* in, float* out,
                  const Threads& threads) {
  threads.for_ranges(window.batch * window.output_pixels(), cycles_per_pixel(window, channels),
                     [&](int64_t begin, int64_t end) {
                       kernel(PoolCursor(window, begin), end - begin, channels, in,
                              out + begin * channels);
                     });
}

}  // namespace

void max_pool(const Window& window, int64_t channels, const float* in, float* out,
              const Threads& threads) {
  share_pixels(HWY_DYNAMIC_DISPATCH(max_pixels), window, channels, in, out, threads);
}

void max_pool_with_zeros(const Window& window, int64_t channels, const float* in, float* out,
                         const Threads& threads) {
  share_pixels(HWY_DYNAMIC_DISPATCH(max_pixels_with_zeros), window, channels, in, out, threads);
}

void max_pool_bfloat16(const Window& window, int64_t channels, bool with_zeros, const uint16_t* in,
                       uint16_t* out, const Threads& threads) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(max_rounded_pixels);
  threads.for_ranges(window.batch * window.output_pixels(), cycles_per_pixel(window, channels),
                     [&](int64_t begin, int64_t end) {
                       kernel(PoolCursor(window, begin), end - begin, channels, with_zeros, in,
                              out + begin * channels);
                     });
}

void max_pool_gradient(const Window& window, int64_t channels, const float* in,
                       const float* out_gradient, float* in_gradient, const Threads& threads) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(route_pixels);
  const int64_t pixels = window.output_pixels();
  const int64_t image_size = window.input_pixels() * channels;
  // Windows may overlap, so an image stays with one thread.
  const double cycles = 2 * static_cast<double>(pixels) * cycles_per_pixel(window, channels);
  threads.for_ranges(window.batch, cycles, [&](int64_t begin, int64_t end) {
    for (int64_t image = begin; image < end; ++image) {
      std::fill_n(in_gradient + image * image_size, image_size, 0.0F);
      if (pixels == 0) continue;
      kernel(PoolCursor(window, image * pixels), pixels, channels, in,
             out_gradient + image * pixels * channels, in_gradient);
    }
  });
}

void average_pool(const Window& window, int64_t channels, const float* in, float* out,
                  const Threads& threads) {
  share_pixels(HWY_DYNAMIC_DISPATCH(average_pixels), window, channels, in, out, threads);
}

}  // namespace tenon::kernels
#endif
