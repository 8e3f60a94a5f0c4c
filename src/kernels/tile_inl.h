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
/// constant. With a sanitizer's checks in each copy, the compiler would take minutes.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TENON_UNROLLED
#else
#define TENON_UNROLLED HWY_UNROLL(32)
#endif

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {

/// `sum + a * b`, in the sum's own register and in the order written. Left to itself, GCC shuffles
/// the sums of an unrolled loop between registers and interleaves its steps until they spill.
HWY_INLINE math::Floats add_product(math::Floats sum, math::Floats a, math::Floats b) {
  sum = math::hn::MulAdd(a, b, sum);
#if HWY_TARGET <= HWY_AVX2
  auto raw = sum.raw;
  asm volatile("" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  return {raw};
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
  auto raw = sum.raw;
  asm volatile("" : "+w"(raw) : "w"(a.raw), "w"(b.raw));
  return math::Floats(raw);
#else
  return sum;
#endif
}

/// Keeps the compiler from working out every row's address beforehand, and spilling them all.
template <class T>
HWY_INLINE void hide(T*& pointer) {
  asm("" : "+r"(pointer));
}

/// Finishes a tile of sums, and stores it `offset` floats into the output.
template <size_t kRows, size_t kVectors>
HWY_INLINE void store_sums(math::Floats (&sums)[kRows][kVectors], const TileOutput& output,
                           int64_t offset) {
  // Stores might alias `output`, so it is read first.
  const auto [start, stride, addend, clamp] = output;
  if (addend != nullptr) {
    const float* row = addend + offset;
    TENON_UNROLLED
    for (size_t r = 0; r < kRows; ++r, row += stride) {
      TENON_UNROLLED
      for (size_t v = 0; v < kVectors; ++v) sums[r][v] += math::load(row + v * math::kLanes);
      hide(row);
    }
  }
  if (clamp != nullptr) {
    const auto [low, high] = *clamp;
    TENON_UNROLLED
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      math::Floats& sum = sums[i / kVectors][i % kVectors];
      sum = math::clamp(sum, low, high);
    }
  }
  float* row = start + offset;
  TENON_UNROLLED
  for (size_t r = 0; r < kRows; ++r, row += stride) {
    TENON_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) math::store(sums[r][v], row + v * math::kLanes);
    hide(row);
  }
}

}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
