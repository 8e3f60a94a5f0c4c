#include "kernels/local_response.h"

#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/local_response.cc"
#include <hwy/foreach_target.h>

#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

/// `x` over `base` to the power of `beta`.
HWY_INLINE Floats divide_by_power(Floats x, Floats base, float beta) {
  // Models use little else than these exponents.
  if (beta == 1) return x / base;
  if (beta == 0.5F) return x / hn::Sqrt(base);
  if (beta == 0.75F) return x / (hn::Sqrt(base) * hn::Sqrt(hn::Sqrt(base)));
  // A logarithm's rounding counts for more as it grows. NaN fails this test too.
  constexpr float kLargestLogarithm = 16;
  const Floats logarithm = math::log(base) * splat(beta);
  if (hn::AllTrue(FloatTag(), hn::Abs(logarithm) < splat(kLargestLogarithm))) {
    return x * bounded_exp(hn::Neg(logarithm));
  }
  std::array<float, kLanes> powers;
  store(base, powers.data());
  for (float& power : powers) power = std::pow(power, beta);
  return x / load(powers.data());
}

void normalize_pixels(LocalResponse response, const float* in, float* out, int64_t pixels,
                      int64_t channels) {
  // Many pixels are squared at once, with zeros between them. A load that straddles two stores
  // would have to wait if they were recent.
  constexpr int64_t kFloatsAtOnce = 2048;
  const auto [radius, bias, alpha, beta] = response;
  const int64_t stride = channels + radius;
  const int64_t at_once = std::clamp<int64_t>(kFloatsAtOnce / stride, 1, pixels);
  std::vector<float> squares(radius + at_once * stride + kLanes);
  for (; pixels > 0; pixels -= at_once) {
    const int64_t count = std::min(pixels, at_once);
    for (int64_t pixel = 0; pixel < count; ++pixel) {
      const float* HWY_RESTRICT from = in + pixel * channels;
      float* HWY_RESTRICT to = &squares[radius + pixel * stride];
      for (int64_t c = 0; c < channels; ++c) to[c] = from[c] * from[c];
    }
    for (int64_t pixel = 0; pixel < count; ++pixel, in += channels, out += channels) {
      for (int64_t c = 0; c < channels; c += kLanes) {
        const float* const window = &squares[pixel * stride + c];
        Floats sum = load(window);
        for (int64_t i = 1; i <= 2 * radius; ++i) sum += load(window + i);
        const int64_t used = std::min(kLanes, channels - c);
        const Floats base = hn::MulAdd(sum, splat(alpha), splat(bias));
        store_first(divide_by_power(load_first(in + c, used), base, beta), out + c, used);
      }
    }
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(normalize_pixels);

void normalize_local_response(const LocalResponse& response, const float* in, float* out,
                              int64_t pixels, int64_t channels, const Threads& threads) {
  const double cycles =
      static_cast<double>(channels) * (3 + static_cast<double>(response.radius) / 4);
  threads.for_ranges(pixels, cycles, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(normalize_pixels)
    (response, in + begin * channels, out + begin * channels, end - begin, channels);
  });
}

}  // namespace tenon::kernels
#endif
