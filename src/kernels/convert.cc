#include "kernels/convert.h"

#include <algorithm>
#include <array>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/convert.cc"
#include <hwy/foreach_target.h>

#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

/// The compiler turns this into the target's vectors.
template <class From, class To, To (*kConvert)(From)>
void plain_loop(const void* from, void* to, int64_t count) {
  const auto* HWY_RESTRICT values = static_cast<const From*>(from);
  auto* HWY_RESTRICT results = static_cast<To*>(to);
  // The processor's own prefetching stops at the end of each page.
  constexpr int64_t kBlock = 64;
  constexpr int64_t kAhead = 1024;
  int64_t i = 0;
  for (; i + kAhead + kBlock <= count; i += kBlock) {
    for (size_t k = 0; k < kBlock; k += 64 / sizeof(From))
      __builtin_prefetch(values + i + kAhead + k);
    for (size_t k = 0; k < kBlock; k += 64 / sizeof(To))
      __builtin_prefetch(results + i + kAhead + k);
    for (int64_t k = 0; k < kBlock; ++k) results[i + k] = kConvert(values[i + k]);
  }
  for (; i < count; ++i) results[i] = kConvert(values[i]);
}

template <class From>
HWY_INLINE float to_float(From value) {
  return static_cast<float>(value);
}

/// NaN and what is out of range give the lowest int32.
template <class Integer>
HWY_INLINE Integer to_integer(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t safe = (bits & INT32_MAX) < std::bit_cast<uint32_t>(0x1p31F)
                            ? bits
                            : std::bit_cast<uint32_t>(-0x1p31F);
  return static_cast<Integer>(static_cast<int32_t>(std::bit_cast<float>(safe)));
}

HWY_INLINE uint32_t widen_bfloat16(uint16_t bits) { return uint32_t{bits} << 16; }

// Highway's other targets imitate these conversions, and round otherwise.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
void widen_float16(const void* from, void* to, int64_t count) {
  const hn::Rebind<hwy::float16_t, FloatTag> tag;
  const auto* halves = static_cast<const hwy::float16_t*>(from);
  auto* floats = static_cast<float*>(to);
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    store(hn::PromoteTo(FloatTag(), hn::LoadU(tag, halves + at)), floats + at);
  }
  std::array<hwy::float16_t, kLanes> rest{};
  std::copy(halves + at, halves + count, rest.begin());
  store_first(hn::PromoteTo(FloatTag(), hn::LoadU(tag, rest.data())), floats + at, count - at);
}

void round_to_float16(const void* from, void* to, int64_t count) {
  const hn::Rebind<hwy::float16_t, FloatTag> tag;
  const auto* floats = static_cast<const float*>(from);
  auto* halves = static_cast<hwy::float16_t*>(to);
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    hn::StoreU(hn::DemoteTo(tag, load(floats + at)), tag, halves + at);
  }
  std::array<hwy::float16_t, kLanes> rest;
  hn::StoreU(hn::DemoteTo(tag, load_first(floats + at, count - at)), tag, rest.data());
  std::copy_n(rest.begin(), count - at, halves + at);
}
#else
constexpr ConvertLoop widen_float16 = nullptr;
constexpr ConvertLoop round_to_float16 = nullptr;
#endif

/// After a ReLU the grid starts at zero, which saves two subtractions.
template <bool kHasReciprocal, bool kStartsAtZero = false>
void snap_each(Grid grid, const float* from, float* to, int64_t count, int64_t rows,
               int64_t row_stride) {
  const float reciprocal = 1 / grid.step;
  const auto snap = [&](Floats x) HWY_ATTR {
    Floats above = at_least(at_most(x, splat(grid.max)), splat(grid.min));
    if constexpr (!kStartsAtZero) above -= splat(grid.min);
    Floats steps = kHasReciprocal ? above * splat(reciprocal) : above / splat(grid.step);
    if constexpr (kHasReciprocal) {
      // One correction by the exact remainder gives the bits of a division, in a fifth of its time.
      steps = hn::MulAdd(hn::NegMulAdd(steps, splat(grid.step), above), splat(reciprocal), steps);
    }
    if constexpr (!kStartsAtZero) steps -= splat(grid.steps_to_zero);
    return hn::Floor(steps + splat(0.5F)) * splat(grid.step);
  };
  for (; rows > 0; --rows, from += row_stride, to += row_stride) {
    int64_t at = 0;
    for (; at + kLanes <= count; at += kLanes) store(snap(load(from + at)), to + at);
    if (at < count) store_first(snap(load_first(from + at, count - at)), to + at, count - at);
  }
}

void snap_all(const Grid& grid, const float* from, float* to, int64_t count, int64_t rows,
              int64_t row_stride) {
  if (grid.is_unset) {
    for (int64_t row = 0; row < rows; ++row) std::fill_n(to + row * row_stride, count, 0.0F);
  } else if (HWY_NATIVE_FMA != 0 && grid.step > 0x1p-60F && grid.step < 0x1p60F) {
    (grid.min == 0 ? snap_each<true, true> : snap_each<true>)(grid, from, to, count, rows,
                                                              row_stride);
  } else {
    snap_each<false>(grid, from, to, count, rows, row_stride);
  }
}

ConvertLoop find_convert_loop(DType from, DType to) {
  if (to == DType::kFloat32) {
    switch (from) {
      case DType::kFloat16: return widen_float16;
      case DType::kBFloat16: return plain_loop<uint16_t, uint32_t, widen_bfloat16>;
      case DType::kUInt8: return plain_loop<uint8_t, float, to_float>;
      case DType::kInt8: return plain_loop<int8_t, float, to_float>;
      case DType::kInt32: return plain_loop<int32_t, float, to_float>;
      default: return nullptr;
    }
  }
  if (from != DType::kFloat32) return nullptr;
  switch (to) {
    case DType::kFloat16: return round_to_float16;
    case DType::kUInt8:
    case DType::kInt8: return plain_loop<float, uint8_t, to_integer>;
    case DType::kInt32: return plain_loop<float, int32_t, to_integer>;
    default: return nullptr;
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(find_convert_loop);
HWY_EXPORT(snap_all);

void snap_to_grid(const Grid& grid, const float* from, float* to, int64_t count, int64_t rows,
                  int64_t row_stride) {
  HWY_DYNAMIC_DISPATCH(snap_all)(grid, from, to, count, rows, row_stride);
}

ConvertLoop convert_loop(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(find_convert_loop)(from, to);
}

}  // namespace tenon::kernels
#endif
