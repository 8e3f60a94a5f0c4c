#include "kernels/batch_norm.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/batch_norm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Transforms whole vectors from `i` on, and returns where it stopped. Each element is in the next
/// channel if `kInterleaved`, else all are in `channel`.
template <bool kInterleaved, class D>
HWY_INLINE int64_t affine_vectors(D d, ChannelAffine affine, int64_t channel, const float* x,
                                  float* y, int64_t i, int64_t count) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; i + lanes <= count; i += lanes) {
    const auto load = [&](const float* entries) HWY_ATTR {
      return kInterleaved ? hn::LoadU(d, entries + i) : hn::Set(d, entries[channel]);
    };
    const auto centred = hn::Sub(hn::LoadU(d, x + i), load(affine.centre));
    hn::StoreU(hn::MulAdd(centred, load(affine.factor), load(affine.offset)), d, y + i);
  }
  return i;
}

template <bool kInterleaved>
HWY_INLINE void affine_run(ChannelAffine affine, int64_t channel, const float* x, float* y,
                           int64_t count) {
  const int64_t done =
      affine_vectors<kInterleaved>(hn::ScalableTag<float>(), affine, channel, x, y, 0, count);
  affine_vectors<kInterleaved>(hn::CappedTag<float, 1>(), affine, channel, x, y, done, count);
}

void affine_pixels(ChannelAffine affine, int64_t channels, const float* x, float* y, int64_t begin,
                   int64_t end) {
  for (int64_t at = begin * channels; at < end * channels; at += channels) {
    affine_run<true>(affine, 0, x + at, y + at, channels);
  }
}

void affine_planes(ChannelAffine affine, AxisSplit split, const float* x, float* y, int64_t begin,
                   int64_t end) {
  for (int64_t plane = begin; plane < end; ++plane) {
    const int64_t at = plane * split.inner;
    affine_run<false>(affine, plane % split.length, x + at, y + at, split.inner);
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {
namespace {

HWY_EXPORT(affine_pixels);
HWY_EXPORT(affine_planes);

/// Sums `term(index, channel)`. A channel stays with one thread, so sums do not vary between runs.
template <class Term>
void sum_terms(AxisSplit split, double* sums, const Threads& threads, const Term& term) {
  constexpr int64_t kBlock = 16;  // Threads share no cache line of a pixel.
  std::fill_n(sums, split.length, 0.0);
  if (split.inner == 0) return;
  const double cycles = static_cast<double>(split.outer * split.inner) * kBlock;
  threads.for_ranges(ceil_div(split.length, kBlock), cycles, [&](int64_t begin, int64_t end) {
    const int64_t first = begin * kBlock;
    const int64_t last = std::min(end * kBlock, split.length);
    for (int64_t row = 0; row < split.outer; ++row) {
      if (split.inner == 1) {
        for (int64_t c = first; c < last; ++c) sums[c] += term(row * split.length + c, c);
        continue;
      }
      for (int64_t c = first; c < last; ++c) {
        const int64_t start = (row * split.length + c) * split.inner;
        for (int64_t i = start; i < start + split.inner; ++i) sums[c] += term(i, c);
      }
    }
  });
}

}  // namespace

void apply_affine(AxisSplit split, ChannelAffine affine, const float* x, float* y,
                  const Threads& threads) {
  if (split.length == 0 || split.inner == 0) return;
  if (split.inner == 1) {
    const double cycles = static_cast<double>(split.length) / 2;
    threads.for_ranges(split.outer, cycles, [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(affine_pixels)(affine, split.length, x, y, begin, end);
    });
  } else {
    const double cycles = static_cast<double>(split.inner) / 2;
    threads.for_ranges(split.outer * split.length, cycles, [&](int64_t begin, int64_t end) {
      HWY_DYNAMIC_DISPATCH(affine_planes)(affine, split, x, y, begin, end);
    });
  }
}

void sum_channels(AxisSplit split, const float* x, double* sums, const Threads& threads) {
  sum_terms(split, sums, threads, [=](int64_t i, int64_t) { return x[i]; });
}

void sum_squared_deviations(AxisSplit split, const float* x, const float* centre, double* sums,
                            const Threads& threads) {
  sum_terms(split, sums, threads,
            [=](int64_t i, int64_t c) { return (x[i] - centre[c]) * (x[i] - centre[c]); });
}

void sum_weighted_deviations(AxisSplit split, const float* weights, const float* x,
                             const float* centre, double* sums, const Threads& threads) {
  sum_terms(split, sums, threads,
            [=](int64_t i, int64_t c) { return weights[i] * (x[i] - centre[c]); });
}

}  // namespace tenon::kernels
#endif
