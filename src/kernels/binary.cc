#include "kernels/binary.h"

#include <functional>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/binary.cc"
#include <hwy/foreach_target.h>

#include "kernels/map_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using math::Floats;
using math::splat;
using math::Stream;

constexpr float kLightCycles = 0.3F;

HWY_INLINE Floats add(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats subtract(Floats a, Floats b) { return a - b; }
HWY_INLINE Floats multiply(Floats a, Floats b) { return a * b; }
HWY_INLINE Floats divide(Floats a, Floats b) { return a / b; }
HWY_INLINE Floats squared_difference(Floats a, Floats b) { return (a - b) * (a - b); }

// The ReLU gradients multiply by zero, as TensorFlow's do, so that a NaN gradient stays visible.
HWY_INLINE Floats relu_grad(Floats dy, Floats x) {
  return dy * hn::IfThenElseZero(x > splat(0), splat(1));
}
HWY_INLINE Floats relu6_grad(Floats dy, Floats x) {
  return dy * hn::IfThenElseZero(hn::And(x > splat(0), x < splat(6)), splat(1));
}
HWY_INLINE Floats leaky_relu_grad(Floats dy, Floats x, float slope) {
  return hn::IfThenElse(x > splat(0), dy, dy * splat(slope));
}
HWY_INLINE Floats softplus_grad(Floats dy, Floats x) { return dy * math::sigmoid(x); }
HWY_INLINE Floats sigmoid_grad(Floats y, Floats dy) { return dy * (y * (splat(1) - y)); }
HWY_INLINE Floats tanh_grad(Floats y, Floats dy) { return dy * (splat(1) - y * y); }

HWY_INLINE Floats clip(Floats x, Floats low, Floats high) {
  return math::at_least(math::at_most(x, high), low);
}

void clip_loop(const void* const* inputs, void* output, int64_t count, float parameter) {
  math::map<clip>(output, count, parameter, Stream(inputs[0]), Stream(inputs[1]),
                  Stream(inputs[2]));
}

// Loops that mix bytes and floats are left to the compiler, which packs them well for each target.

template <class Compare>
void compare_loop(const void* const* inputs, void* output, int64_t count, float /*parameter*/) {
  const auto* a = static_cast<const float*>(inputs[0]);
  const auto* b = static_cast<const float*>(inputs[1]);
  auto* results = static_cast<bool*>(output);
  for (int64_t i = 0; i < count; ++i) results[i] = Compare()(a[i], b[i]);
}

void select_loop(const void* const* inputs, void* output, int64_t count, float /*parameter*/) {
  const auto* conditions = static_cast<const uint8_t*>(inputs[0]);
  const auto* a = static_cast<const uint32_t*>(inputs[1]);
  const auto* b = static_cast<const uint32_t*>(inputs[2]);
  auto* results = static_cast<uint32_t*>(output);
  for (int64_t i = 0; i < count; ++i) {
    const uint32_t mask = conditions[i] != 0 ? ~0U : 0;
    results[i] = (a[i] & mask) | (b[i] & ~mask);
  }
}

template <auto kFunction>
ElementKernel arithmetic(float cycles = kLightCycles) {
  return {.loop = math::binary_loop<kFunction>,
          .with_scalar = {math::binary_loop<kFunction, math::Repeated, Stream>,
                          math::binary_loop<kFunction, Stream, math::Repeated>},
          .cycles = cycles};
}

template <auto kFunction>
ElementKernel without_scalars(float cycles = kLightCycles) {
  return {.loop = math::binary_loop<kFunction>, .cycles = cycles};
}

template <class Compare>
ElementKernel comparison() {
  return {.loop = compare_loop<Compare>, .cycles = kLightCycles};
}

ElementKernel find_binary_kernel(Binary function) {
  switch (function) {
    case Binary::kAdd: return arithmetic<add>();
    case Binary::kSub: return arithmetic<subtract>();
    case Binary::kMul: return arithmetic<multiply>();
    case Binary::kDiv: return arithmetic<divide>(1);
    case Binary::kMaximum: return arithmetic<math::maximum>();
    case Binary::kMinimum: return arithmetic<math::minimum>();
    case Binary::kSquaredDifference: return arithmetic<squared_difference>();
    case Binary::kAtan2: return without_scalars<math::atan2>(1.5F);
    case Binary::kReluGrad: return without_scalars<relu_grad>();
    case Binary::kRelu6Grad: return without_scalars<relu6_grad>();
    case Binary::kLeakyReluGrad: return without_scalars<leaky_relu_grad>();
    case Binary::kSoftplusGrad: return without_scalars<softplus_grad>(1.5F);
    case Binary::kSigmoidGrad: return without_scalars<sigmoid_grad>();
    case Binary::kTanhGrad: return without_scalars<tanh_grad>();
    case Binary::kEqual: return comparison<std::equal_to<float>>();
    case Binary::kNotEqual: return comparison<std::not_equal_to<float>>();
    case Binary::kLess: return comparison<std::less<float>>();
    case Binary::kLessEqual: return comparison<std::less_equal<float>>();
    case Binary::kGreater: return comparison<std::greater<float>>();
    case Binary::kGreaterEqual: return comparison<std::greater_equal<float>>();
  }
  return {};
}

ElementKernel find_ternary_kernel(Ternary function) {
  return {.loop = function == Ternary::kClip ? clip_loop : select_loop, .cycles = 0.5F};
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(find_binary_kernel);
HWY_EXPORT(find_ternary_kernel);

ElementKernel binary_kernel(Binary function) {
  return HWY_DYNAMIC_DISPATCH(find_binary_kernel)(function);
}

ElementKernel ternary_kernel(Ternary function) {
  return HWY_DYNAMIC_DISPATCH(find_ternary_kernel)(function);
}

}  // namespace tenon::kernels
#endif
