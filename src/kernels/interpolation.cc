#include "kernels/interpolation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/interpolation.cc"
#include <hwy/foreach_target.h>

#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

/// Stores `compute(read)` for each vector of channels, where `read` loads that vector of a pixel.
template <class Compute>
HWY_INLINE void for_each_vector(int64_t channels, float* out, const Compute& compute) {
  int64_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) {
    store(compute([c](const float* pixel) HWY_ATTR { return load(pixel + c); }), out + c);
  }
  if (const int64_t rest = channels - c; rest > 0) {
    store_first(compute([=](const float* pixel) HWY_ATTR { return load_first(pixel + c, rest); }),
                out + c, rest);
  }
}

HWY_INLINE Floats mix(Floats from, Floats to, float share) {
  return hn::MulAdd(to - from, splat(share), from);
}

void bilinear(const BilinearSample& sample, int64_t channels, float* out) {
  for_each_vector(channels, out, [at = sample](const auto& read) HWY_ATTR {
    return mix(mix(read(at.upper_left), read(at.upper_left + at.to_right), at.across),
               mix(read(at.lower_left), read(at.lower_left + at.to_right), at.across), at.down);
  });
}

void weighted_sum(std::span<const float> weights, const float* first, int64_t channels,
                  float* out) {
  for_each_vector(channels, out, [=](const auto& read) HWY_ATTR {
    Floats sum = splat(0);
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      sum = hn::MulAdd(splat(weights[i]), read(first + i * channels), sum);
    }
    return sum;
  });
}

InterpolationLoops find_interpolation_loops() { return {bilinear, weighted_sum}; }

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(find_interpolation_loops);

InterpolationLoops interpolation_loops() {
  return HWY_DYNAMIC_DISPATCH(find_interpolation_loops)();
}

}  // namespace tenon::kernels
#endif
