// Elementary functions of float32 vectors, compiled once for each SIMD target. Each is within a few
// units in the last place over the whole range, and right for infinities and NaN.
#if defined(TENON_KERNELS_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_KERNELS_MATH_INL_H
#undef TENON_KERNELS_MATH_INL_H
#else
#define TENON_KERNELS_MATH_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/integers.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE::math {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
using Int32s = hn::Vec<IntTag>;

inline constexpr int64_t kLanes = hn::MaxLanes(FloatTag());
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats splat(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
HWY_INLINE void store(Floats x, float* to) { hn::StoreU(x, FloatTag(), to); }

/// From one to `kLanes` elements, with zeros after them. Nothing beyond them is touched.
HWY_INLINE Floats load_first(const float* from, int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  return hn::MaskedLoad(hn::FirstN(FloatTag(), count), FloatTag(), from);
#else
  std::array<float, kLanes> lanes{};
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : 0;
  return load(lanes.data());
#endif
}

/// The same, with `padding` after them.
HWY_INLINE Floats load_first(const float* from, int64_t count, Floats padding) {
  return hn::IfThenElse(hn::FirstN(FloatTag(), count), load_first(from, count), padding);
}

HWY_INLINE void store_first(Floats x, float* to, int64_t count) {
#if HWY_TARGET <= HWY_AVX2
  hn::BlendedStore(x, hn::FirstN(FloatTag(), count), FloatTag(), to);
#else
  std::array<float, kLanes> lanes;
  store(x, lanes.data());
  for (int64_t i = 0; i < kLanes; ++i) {
    if (i < count) to[i] = lanes[i];
  }
#endif
}

// What Min and Max make of NaN differs between targets. These two keep a NaN in `x`.
#if HWY_TARGET <= HWY_SSE4
HWY_INLINE Floats at_least(Floats x, Floats bound) { return hn::Max(bound, x); }
HWY_INLINE Floats at_most(Floats x, Floats bound) { return hn::Min(bound, x); }
#else
HWY_INLINE Floats at_least(Floats x, Floats bound) { return hn::IfThenElse(x < bound, bound, x); }
HWY_INLINE Floats at_most(Floats x, Floats bound) { return hn::IfThenElse(x > bound, bound, x); }
#endif

HWY_INLINE Floats clamp(Floats x, float low, float high) {
  return at_most(at_least(x, splat(low)), splat(high));
}

// These give NaN if either operand is.
HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(a), a, at_least(b, a));
}
HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::IsNaN(a), a, at_most(b, a));
}

HWY_INLINE float sum_of_lanes(Floats x) { return hn::GetLane(hn::SumOfLanes(FloatTag(), x)); }

/// The coefficients start with the constant term. Those in this file are minimax fits.
template <class... Higher>
HWY_INLINE Floats polynomial([[maybe_unused]] Floats x, float constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(constant);
  } else {
    return hn::MulAdd(polynomial(x, higher...), x, splat(constant));
  }
}

namespace detail {

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
inline constexpr float kLn2Head = 0.693359375F;
inline constexpr float kLn2Tail = -2.12194440e-4F;
// Adding this rounds a small number to an integer, which then stands in the sum's low bits.
inline constexpr float kRounder = 0x1.8p23F;
// The same, with the bias of an exponent field added.
inline constexpr float kExponentRounder = kRounder + 127;

HWY_INLINE Int32s bits_of(Floats x) { return hn::BitCast(IntTag(), x); }
HWY_INLINE Floats from_bits(Int32s bits) { return hn::BitCast(FloatTag(), bits); }

/// The n of x = n ln 2 + r, plus `kExponentRounder`.
HWY_INLINE Floats nearest_exponent(Floats x) {
  return hn::MulAdd(x, splat(1.44269504F), splat(kExponentRounder));
}

/// The r of x = n ln 2 + r.
HWY_INLINE Floats remainder(Floats x, Floats exponent) {
  const Floats n = exponent - splat(kExponentRounder);
  return hn::NegMulAdd(n, splat(kLn2Tail), hn::NegMulAdd(n, splat(kLn2Head), x));
}

/// 2 to the power of n, or zero if n is -127.
HWY_INLINE Floats power_of_two(Floats exponent) {
  return from_bits(hn::ShiftLeft<23>(bits_of(exponent)));
}

/// For |r| up to half of ln 2.
HWY_INLINE Floats small_expm1(Floats r) {
  return hn::MulAdd(
      r * r,
      polynomial(r, 0.49999997F, 0.166665435F, 0.0416672006F, 0.00836653821F, 1.38825155e-3F), r);
}

/// Makes an odd function's approximation reach 1 beyond `limit`, and never pass it.
HWY_INLINE Floats saturate(Floats magnitude, Floats x, float limit) {
  const Floats one = splat(1);
  return hn::CopySignToAbs(hn::IfThenElse(hn::Abs(x) > splat(limit), one, at_most(magnitude, one)),
                           x);
}

/// sin(x + phase pi), for a phase of 0 or 0.5.
HWY_INLINE Floats shifted_sine(Floats x, float phase) {
  const Floats rounded = hn::MulAdd(x, splat(0.318309886F), splat(phase)) + splat(kRounder);
  const Floats turns = rounded - splat(kRounder) - splat(phase);
  Floats r = x;
  // The parts of pi, short enough for exact products.
  for (const float part : {0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F}) {
    r = hn::NegMulAdd(turns, splat(part), r);
  }
  const Floats square = r * r;
  const Floats series =
      polynomial(square, -0.166666597F, 0.0083330553F, -1.98087815e-4F, 2.60387151e-6F);
  // The series can miss a peak by a unit in the last place, so a parabola stands in for it there.
  const Floats to_peak = splat(1.57079637F) - hn::Abs(r);
  const Floats peak = hn::CopySignToAbs(hn::MulAdd(to_peak * splat(-0.5F), to_peak, splat(1)), r);
  const Floats sine =
      hn::IfThenElse(hn::Abs(to_peak) < splat(0x1p-6F), peak, hn::MulAdd(r * square, series, r));
  return hn::Xor(sine, from_bits(hn::ShiftLeft<31>(bits_of(rounded))));
}

/// Replaces the results for arguments that `shifted_sine` cannot reduce with those of `exact`.
HWY_INLINE Floats mend_large(Floats x, Floats results, float (*exact)(float)) {
  constexpr float kLimit = 4096;
  if (HWY_LIKELY(hn::AllFalse(FloatTag(), hn::Abs(x) > splat(kLimit)))) return results;
  std::array<float, kLanes> arguments;
  std::array<float, kLanes> mended;
  store(x, arguments.data());
  store(results, mended.data());
  for (int64_t i = 0; i < kLanes; ++i) {
    if (std::abs(arguments[i]) > kLimit) mended[i] = exact(arguments[i]);
  }
  return load(mended.data());
}

}  // namespace detail

/// A faster `exp`, for x up to 88.
HWY_INLINE Floats bounded_exp(Floats x) {
  x = at_least(x, splat(-88));
  const Floats exponent = detail::nearest_exponent(x);
  // Scaling comes last, so that nothing is flushed to zero on the way.
  return (detail::small_expm1(detail::remainder(x, exponent)) + splat(1)) *
         detail::power_of_two(exponent);
}

HWY_INLINE Floats exp(Floats x) {
  x = clamp(x, -88, 89);
  const Floats exponent = detail::nearest_exponent(x);
  const Floats mantissa = detail::small_expm1(detail::remainder(x, exponent)) + splat(1);
  // 2^128 is no float, so large results get their last factor of two separately.
  const Floats spare = hn::IfThenElseZero(x > splat(0), splat(1));
  return hn::MulAdd(mantissa, spare, mantissa) * detail::power_of_two(exponent - spare);
}

/// A faster `expm1`, for x up to 88.
HWY_INLINE Floats bounded_expm1(Floats x) {
  x = at_least(x, splat(-88));
  const Floats exponent = detail::nearest_exponent(x);
  const Floats scale = detail::power_of_two(exponent);
  return hn::MulAdd(detail::small_expm1(detail::remainder(x, exponent)), scale, scale - splat(1));
}

HWY_INLINE Floats expm1(Floats x) {
  return hn::IfThenElse(x > splat(88), exp(x), hn::CopySign(bounded_expm1(x), x));
}

HWY_INLINE Floats log(Floats x) {
  // x = 2^n (1 + f), where 1 + f lies between the square roots of 0.5 and 2.
  const Int32s bits = detail::bits_of(x);
  const Int32s exponent = hn::ShiftRight<23>(bits - detail::bits_of(splat(0.707106781F)));
  const Floats f = detail::from_bits(bits - hn::ShiftLeft<23>(exponent)) - splat(1);
  const Floats n = hn::ConvertTo(FloatTag(), exponent);
  const Floats series = polynomial(f, -0.499999911F, 0.333339512F, -0.250017554F, 0.199620709F,
                                   -0.165705144F, 0.149179891F, -0.143074825F, 0.0873475075F);
  const Floats small = hn::MulAdd(f * f, series, n * splat(detail::kLn2Tail)) + f;
  Floats result = hn::MulAdd(n, splat(detail::kLn2Head), small);
  result = hn::IfThenElse(x < splat(kInfinity), result, x);
  result = hn::IfThenElse(x == splat(0), splat(-kInfinity), result);
  return hn::IfThenElse(x < splat(0), splat(std::numeric_limits<float>::quiet_NaN()), result);
}

HWY_INLINE Floats log1p(Floats x) {
  const Floats sum = x + splat(1);
  const Floats lost = x - (sum - splat(1));
  return log(sum) + hn::IfThenElseZero(hn::Abs(x) < splat(1), lost / sum);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats decay = bounded_exp(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0), decay, splat(1)) / (decay + splat(1));
}

HWY_INLINE Floats softplus(Floats x) {
  return at_least(x, splat(0)) + log1p(bounded_exp(hn::Neg(hn::Abs(x))));
}

HWY_INLINE Floats tanh(Floats x) {
  const Floats square = x * x;
  const Floats numerator =
      polynomial(square, 1, 0.133826882F, 3.49745783e-3F, 2.06358254e-5F, 1.33842963e-8F);
  const Floats denominator =
      polynomial(square, 1, 0.467160076F, 0.0258843619F, 3.28851776e-4F, 7.79025129e-7F);
  return detail::saturate(hn::Abs(x) * numerator / denominator, x, 9);
}

HWY_INLINE Floats erf(Floats x) {
  const Floats square = x * x;
  const Floats numerator = polynomial(square, 1.12837917F, 0.18987965F, 0.05267933F, 3.7428446e-3F,
                                      2.8433936e-4F, 2.0538844e-6F);
  const Floats denominator = polynomial(square, 1, 0.501609385F, 0.113891438F, 0.0149240177F,
                                        1.15693314e-3F, 3.8102291e-5F);
  return detail::saturate(hn::Abs(x) * numerator / denominator, x, 3.9F);
}

HWY_INLINE Floats erfc(Floats x) {
  // erfc(a) is exp(-a^2) times a smooth function of t. Rounding a^2 would cost six bits of the
  // result, so it is taken as the exact square of a's leading bits and a small rest.
  const Floats a = at_most(hn::Abs(x), splat(9.39F));
  const Floats head = hn::And(a, detail::from_bits(hn::Set(IntTag(), -4096)));
  const Floats exponent = detail::nearest_exponent(hn::Neg(a * a));
  const Floats r =
      hn::NegMulAdd(a - head, a + head, detail::remainder(hn::Neg(head * head), exponent));
  const Floats t = splat(2) / (a + splat(2));
  const Floats smooth =
      t * polynomial(t - splat(0.5F), 0.510791361F, 0.687160969F, 0.558939457F, 0.145739555F,
                     -0.171873152F, -0.102967441F, 0.0953401402F, 0.0480996333F, -0.0588476695F);
  const Floats tail =
      hn::MulAdd(detail::small_expm1(r), smooth, smooth) * detail::power_of_two(exponent);
  // The tangent near zero makes erfc(0) exactly 1.
  return hn::IfThenElse(a < splat(0x1p-9F), hn::NegMulAdd(x, splat(1.12837917F), splat(1)),
                        hn::IfThenElse(x < splat(0), splat(2) - tail, tail));
}

HWY_INLINE Floats sin(Floats x) { return detail::mend_large(x, detail::shifted_sine(x, 0), sinf); }

HWY_INLINE Floats cos(Floats x) {
  return detail::mend_large(x, detail::shifted_sine(x, 0.5F), cosf);
}

HWY_INLINE Floats atan2(Floats y, Floats x) {
  const Floats rise = hn::Abs(y);
  const Floats run = hn::Abs(x);
  const auto is_steep = rise > run;
  // The tangent of an angle of at most 45 degrees. Two zeros give 0, and two infinities 1.
  const Floats t =
      hn::IfThenElse(rise == run, hn::IfThenElseZero(run > splat(0), splat(1)),
                     hn::IfThenElse(is_steep, run, rise) / hn::IfThenElse(is_steep, rise, run));
  const Floats square = t * t;
  Floats angle =
      hn::MulAdd(t * square,
                 polynomial(square, -0.333331525F, 0.199937731F, -0.142110512F, 0.106659859F,
                            -0.0755216926F, 0.0432112701F, -0.0163675323F, 0.00292058499F),
                 t);
  angle = hn::IfThenElse(is_steep, splat(1.57079637F) - angle, angle);
  const auto points_back = hn::RebindMask(FloatTag(), detail::bits_of(x) < hn::Zero(IntTag()));
  return hn::CopySignToAbs(hn::IfThenElse(points_back, splat(3.14159274F) - angle, angle), y);
}

HWY_INLINE Floats atan(Floats x) { return atan2(x, splat(1)); }

/// Halves go to the even neighbour. Highway's portable Round errs just below one half.
HWY_INLINE Floats round(Floats x) {
  const Floats magnitude = hn::Abs(x);
  const Floats whole = splat(0x1p23F);
  return hn::IfThenElse(magnitude < whole, hn::CopySignToAbs(magnitude + whole - whole, x), x);
}

}  // namespace tenon::kernels::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
