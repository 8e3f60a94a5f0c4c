// Tiles of sums that are held in registers, compiled once for each SIMD target.
#if defined(TENON_KERNELS_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_KERNELS_TILE_INL_H
#undef TENON_KERNELS_TILE_INL_H
#else
#define TENON_KERNELS_TILE_INL_H
#endif

#include "kernels/epilogue.h"
#include "kernels/math_inl.h"

/// Goes before a loop over an array of vectors, which stays in registers only if every index is a
/// constant.
#define TENON_UNROLLED HWY_UNROLL(32)

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {

/// Makes a sum be complete, and in a register, at this point. Left to itself, GCC interleaves the
/// steps of an unrolled loop until it runs out of registers.
HWY_INLINE void pin([[maybe_unused]] math::Floats& sum) {
#if HWY_TARGET <= HWY_SSE4
  asm volatile("" : "+v"(sum.raw) : : "memory");
#endif
}

/// Finishes a tile of sums, and stores it `offset` floats into the output.
template <size_t kRows, size_t kVectors>
HWY_INLINE void store_sums(math::Floats (&sums)[kRows][kVectors], const TileOutput& output,
                           int64_t offset) {
  const int64_t stride = output.row_stride;
  if (output.addend != nullptr) {
    const float* addend = output.addend + offset;
    TENON_UNROLLED
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] +=
          math::load(addend + i / kVectors * stride + i % kVectors * math::kLanes);
    }
  }
  if (output.clamp != nullptr) {
    const auto [low, high] = *output.clamp;
    TENON_UNROLLED
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      math::Floats& sum = sums[i / kVectors][i % kVectors];
      sum = math::clamp(sum, low, high);
    }
  }
  float* out = output.out + offset;
  TENON_UNROLLED
  for (size_t i = 0; i < kRows * kVectors; ++i) {
    math::store(sums[i / kVectors][i % kVectors],
                out + i / kVectors * stride + i % kVectors * math::kLanes);
  }
}

}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
