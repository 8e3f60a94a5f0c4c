#include "kernels/unary.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/unary.cc"
#include <hwy/foreach_target.h>

#include "kernels/map_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using math::Floats;
using math::splat;

HWY_INLINE Floats absolute(Floats x) { return hn::Abs(x); }
HWY_INLINE Floats negate(Floats x) { return hn::Neg(x); }
HWY_INLINE Floats round_down(Floats x) { return hn::Floor(x); }
HWY_INLINE Floats round_up(Floats x) { return hn::Ceil(x); }
HWY_INLINE Floats square(Floats x) { return x * x; }
HWY_INLINE Floats cube(Floats x) { return x * x * x; }
HWY_INLINE Floats root(Floats x) { return hn::Sqrt(x); }
HWY_INLINE Floats reciprocal_root(Floats x) { return splat(1) / hn::Sqrt(x); }
HWY_INLINE Floats reciprocal(Floats x) { return splat(1) / x; }
HWY_INLINE Floats relu(Floats x) { return math::at_least(x, splat(0)); }
HWY_INLINE Floats relu6(Floats x) { return math::clamp(x, 0, 6); }
HWY_INLINE Floats softsign(Floats x) { return x / (hn::Abs(x) + splat(1)); }

/// x / (1 + exp(-x)). It gives up a unit in the last place for a third fewer instructions than
/// `math::sigmoid` takes. The power of two is infinite where the result is too small for a float.
HWY_INLINE Floats swish(Floats x) {
  const Floats bounded = math::clamp(x, -88.8F, 80);
  const Floats rounder = splat(math::detail::kExponentRounder);
  const Floats exponent = hn::MulAdd(bounded, splat(-1.44269504F), rounder);
  const Floats r = hn::MulAdd(exponent - rounder, splat(0.693147182F), bounded);
  const Floats power = math::polynomial(r, 1, -0.999999706F, 0.499991478F, -0.166676381F,
                                        0.0418981604F, -0.00829027212F);
  return x / hn::MulAdd(power, math::detail::power_of_two(exponent), splat(1));
}

/// The logarithm of the normal distribution's tail is so smooth that a polynomial gives it, in half
/// the instructions of `math::erfc`. The tail is within 3e-7, and to 5 deviations within 2e-5 of
/// itself.
HWY_INLINE Floats gelu(Floats x) {
  const Floats logarithm = math::at_least(
      math::polynomial(math::at_most(hn::Abs(x), splat(13.2F)), -1, -1.15111589F, -0.459112734F,
                       -0.0527713113F, 0.00742043182F, -0.000369817775F, -0.000110875393F,
                       3.02709286e-05F, -3.51893959e-06F, 2.06880941e-07F, -4.96021313e-09F),
      splat(-127));
  const Floats rounder = splat(math::detail::kExponentRounder);
  const Floats exponent = logarithm + rounder;
  const Floats tail = math::polynomial(logarithm - (exponent - rounder), 1, 0.693147F, 0.24022242F,
                                       0.05550734F, 0.00967152F, 0.0013264746F) *
                      math::detail::power_of_two(exponent);
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

HWY_INLINE Floats hard_swish(Floats x) { return x * (relu6(x + splat(3)) * splat(1.0F / 6)); }

HWY_INLINE Floats tanh_gelu(Floats x) {
  const Floats slope = math::polynomial(x * x, static_cast<float>(kGeluSlope),
                                        static_cast<float>(kGeluSlope * kGeluCubic));
  return x * hn::MulAdd(math::tanh(x * slope), splat(0.5F), splat(0.5F));
}

HWY_INLINE Floats rough_gelu(Floats x) {
  x = math::at_least(x, splat(-4));
  const Floats bounded = math::at_most(x, splat(4));
  const Floats slope = math::polynomial(bounded * bounded, 0.39884752F, -0.0661753789F,
                                        0.00966487359F, -0.00104820414F, 8.06673415e-05F,
                                        -4.10086204e-06F, 1.21710926e-07F, -1.58078295e-09F);
  return x * hn::MulAdd(bounded, slope, splat(0.5F));
}

HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElse(hn::Abs(x) > splat(0), hn::CopySignToAbs(splat(1), x), x);
}

HWY_INLINE Floats half_power(Floats x) {
  return hn::Abs(hn::IfThenElse(x == splat(-math::kInfinity), x, hn::Sqrt(x)));
}

HWY_INLINE Floats negative_half_power(Floats x) { return splat(1) / half_power(x); }

HWY_INLINE Floats leaky_relu(Floats x, float slope) {
  return hn::IfThenElse(x > splat(0), x, x * splat(slope));
}

HWY_INLINE Floats elu(Floats x) { return hn::IfThenElse(x < splat(0), math::bounded_expm1(x), x); }

HWY_INLINE Floats selu(Floats x) {
  return elu(x) * hn::IfThenElse(x < splat(0), splat(kSeluScaledAlpha), splat(kSeluScale));
}

template <auto kFunction>
ElementKernel kernel(float cycles = 0.25F) {
  return {.loop = math::unary_loop<kFunction>, .cycles = cycles};
}

ElementKernel find_unary_kernel(Unary function) {
  switch (function) {
    case Unary::kAbs: return kernel<absolute>();
    case Unary::kNeg: return kernel<negate>();
    case Unary::kSign: return kernel<sign>();
    case Unary::kFloor: return kernel<round_down>();
    case Unary::kCeil: return kernel<round_up>();
    case Unary::kRound: return kernel<math::round>();
    case Unary::kSquare: return kernel<square>();
    case Unary::kCube: return kernel<cube>();
    case Unary::kSqrt: return kernel<root>(1);
    case Unary::kRsqrt: return kernel<reciprocal_root>(1.5F);
    case Unary::kHalfPower: return kernel<half_power>(1);
    case Unary::kNegativeHalfPower: return kernel<negative_half_power>(1.5F);
    case Unary::kReciprocal: return kernel<reciprocal>(1);
    case Unary::kExp: return kernel<math::exp>(1);
    case Unary::kExpm1: return kernel<math::expm1>(2);
    case Unary::kLog: return kernel<math::log>(1.5F);
    case Unary::kLog1p: return kernel<math::log1p>(2);
    case Unary::kSin: return kernel<math::sin>(1.5F);
    case Unary::kCos: return kernel<math::cos>(1.5F);
    case Unary::kAtan: return kernel<math::atan>(1.5F);
    case Unary::kTanh: return kernel<math::tanh>(1);
    case Unary::kErf: return kernel<math::erf>(1);
    case Unary::kErfc: return kernel<math::erfc>(2);
    case Unary::kSigmoid: return kernel<math::sigmoid>(1.5F);
    case Unary::kRelu: return kernel<relu>();
    case Unary::kRelu6: return kernel<relu6>();
    case Unary::kLeakyRelu: return kernel<leaky_relu>();
    case Unary::kElu: return kernel<elu>(1);
    case Unary::kSelu: return kernel<selu>(1);
    case Unary::kSoftplus: return kernel<math::softplus>(3);
    case Unary::kSoftsign: return kernel<softsign>(1);
    case Unary::kSwish: return kernel<swish>(1.5F);
    case Unary::kHardSwish: return kernel<hard_swish>();
    case Unary::kTanhGelu: return kernel<tanh_gelu>(1.5F);
    case Unary::kGelu: return kernel<gelu>(1.5F);
    case Unary::kRoughGelu: return kernel<rough_gelu>(0.75F);
  }
  return {};
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(find_unary_kernel);

std::optional<Unary> fixed_power(float exponent) {
  if (exponent == 2) return Unary::kSquare;
  if (exponent == 3) return Unary::kCube;
  if (exponent == 0.5F) return Unary::kHalfPower;
  if (exponent == -0.5F) return Unary::kNegativeHalfPower;
  if (exponent == -1) return Unary::kReciprocal;
  return std::nullopt;
}

ElementKernel unary_kernel(Unary function, float parameter) {
  ElementKernel kernel = HWY_DYNAMIC_DISPATCH(find_unary_kernel)(function);
  kernel.parameter = parameter;
  return kernel;
}

}  // namespace tenon::kernels
#endif
