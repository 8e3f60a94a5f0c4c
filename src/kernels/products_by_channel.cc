#include "kernels/products_by_channel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/products_by_channel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Does the whole vectors of channels from `c` on, and gives the first channel that is left.
template <class D>
HWY_INLINE int64_t add_vectors(D d, Pixels<float> sums, Pixels<const float> a,
                               Pixels<const float> b, int64_t count, int64_t c, int64_t channels) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; c + lanes <= channels; c += lanes) {
    const float* left = a.data + c;
    const float* right = b.data + c;
    float* to = sums.data + c;
    if (sums.step == 0) {
      auto total = hn::Zero(d);
      for (int64_t i = 0; i < count; ++i) {
        total =
            hn::MulAdd(hn::LoadU(d, left + i * a.step), hn::LoadU(d, right + i * b.step), total);
      }
      hn::StoreU(hn::Add(hn::LoadU(d, to), total), d, to);
      continue;
    }
    for (int64_t i = 0; i < count; ++i) {
      hn::StoreU(hn::MulAdd(hn::LoadU(d, left + i * a.step), hn::LoadU(d, right + i * b.step),
                            hn::LoadU(d, to + i * sums.step)),
                 d, to + i * sums.step);
    }
  }
  return c;
}

void add_channel_products(Pixels<float> sums, Pixels<const float> a, Pixels<const float> b,
                          int64_t count, int64_t channels) {
  const int64_t done = add_vectors(hn::ScalableTag<float>(), sums, a, b, count, 0, channels);
  add_vectors(hn::CappedTag<float, 1>(), sums, a, b, count, done, channels);
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(add_channel_products);

void add_products(Pixels<float> sums, Pixels<const float> a, Pixels<const float> b, int64_t count,
                  int64_t channels) {
  HWY_DYNAMIC_DISPATCH(add_channel_products)(sums, a, b, count, channels);
}

}  // namespace tenon::kernels
#endif
