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
  static constexpr float kStart = std::numeric_limits<float>::lowest();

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

struct Average {
  static constexpr float kStart = 0;

  template <class V>
  static HWY_INLINE V combine(V sum, V value) {
    return hn::Add(sum, value);
  }
  template <class D>
  static HWY_INLINE hn::Vec<D> finish(D d, hn::Vec<D> sum, int64_t count) {
    return hn::Div(sum, hn::Set(d, static_cast<float>(count)));
  }
};

/// `kVectors` vectors of one output pixel's channels, which stay in registers throughout.
template <class Rule, int kVectors, class D>
HWY_INLINE void pool_block(D d, const PoolCursor& cursor, int64_t channels, const float* in,
                           float* out) {
  const size_t lanes = hn::Lanes(d);
  hn::Vec<D> results[kVectors];
  for (auto& result : results) result = hn::Set(d, Rule::kStart);
  for (int64_t plane = 0; plane < cursor.planes(); ++plane) {
    for (int64_t row = 0; row < cursor.rows(); ++row) {
      const float* run = in + cursor.run_start(plane, row) * channels;
      for (int64_t column = 0; column < cursor.columns(); ++column) {
        for (int v = 0; v < kVectors; ++v) {
          results[v] = Rule::combine(results[v], hn::LoadU(d, run + column * channels + v * lanes));
        }
      }
    }
  }
  for (int v = 0; v < kVectors; ++v) {
    hn::StoreU(Rule::finish(d, results[v], cursor.pixel_count()), d, out + v * lanes);
  }
}

/// There must be channels enough to fill a vector.
template <class Rule, class D>
void pool_pixels(D d, PoolCursor cursor, int64_t count, int64_t channels, const float* in,
                 float* out) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; count > 0; --count, cursor.advance(), out += channels) {
    int64_t c = 0;
    for (; c + 4 * lanes <= channels; c += 4 * lanes) {
      pool_block<Rule, 4>(d, cursor, channels, in + c, out + c);
    }
    for (; c < channels; c += lanes) {
      const int64_t at = std::min(c, channels - lanes);  // The last vector overlaps the one before.
      pool_block<Rule, 1>(d, cursor, channels, in + at, out + at);
    }
  }
}

template <class Rule>
void pool(const PoolCursor& cursor, int64_t count, int64_t channels, const float* in, float* out) {
  const hn::ScalableTag<float> full;
  if (channels >= static_cast<int64_t>(hn::Lanes(full))) {
    pool_pixels<Rule>(full, cursor, count, channels, in, out);
  } else if (channels >= 4) {
    pool_pixels<Rule>(hn::CappedTag<float, 4>(), cursor, count, channels, in, out);
  } else {
    pool_pixels<Rule>(hn::CappedTag<float, 1>(), cursor, count, channels, in, out);
  }
}

void max_pixels(const PoolCursor& cursor, int64_t count, int64_t channels, const float* in,
                float* out) {
  pool<Maximum>(cursor, count, channels, in, out);
}

void average_pixels(const PoolCursor& cursor, int64_t count, int64_t channels, const float* in,
                    float* out) {
  pool<Average>(cursor, count, channels, in, out);
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {
namespace {

HWY_EXPORT(max_pixels);
HWY_EXPORT(average_pixels);

void share_pixels(const Window& window, int64_t channels, const Threads& threads,
                  FunctionRef<void(int64_t, int64_t)> body) {
  const double cycles = static_cast<double>(window.taps()) * static_cast<double>(channels + 8) / 4;
  threads.for_ranges(window.batch * window.output_pixels(), cycles, body);
}

}  // namespace

void max_pool(const Window& window, int64_t channels, const float* in, float* out,
              const Threads& threads) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(max_pixels);
  share_pixels(window, channels, threads, [&](int64_t begin, int64_t end) {
    kernel(PoolCursor(window, begin), end - begin, channels, in, out + begin * channels);
  });
}

void average_pool(const Window& window, int64_t channels, const float* in, float* out,
                  const Threads& threads) {
  const auto kernel = HWY_DYNAMIC_DISPATCH(average_pixels);
  share_pixels(window, channels, threads, [&](int64_t begin, int64_t end) {
    kernel(PoolCursor(window, begin), end - begin, channels, in, out + begin * channels);
  });
}

}  // namespace tenon::kernels
#endif
