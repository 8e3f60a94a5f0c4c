// One tile of a few rows by three vectors serves every real type. A complex product is a real one
// of twice the depth and the width.
#include "kernels/typed_gemm.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/gemm.h"
#include "kernels/scratch.h"
#include "tensor/tensors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/typed_gemm.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kRows = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 8 : 4;
constexpr int kVectors = 3;
// A panel of the right operand stays in the L1 cache, and a block of the left one in the L2 cache.
constexpr int64_t kDepthAtOnce = 128;
constexpr int64_t kRowsAtOnce = 256;

template <class T>
class Blocks {
 public:
  static void multiply(const TypedGemm<T>& gemm) {
    const bool subtracts = gemm.accumulation == Accumulation::kSubtractFrom;
    thread_local Scratch<T> scratch;
    T* const panel = scratch.reserve(kDepthAtOnce * (kWidth + kRowsAtOnce));
    T* const block = panel + kDepthAtOnce * kWidth;
    for (int64_t top = 0; top < gemm.rows; top += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, gemm.rows - top);
      for (int64_t k = 0; k < gemm.depth; k += kDepthAtOnce) {
        const int64_t depth = std::min(kDepthAtOnce, gemm.depth - k);
        pack_left(gemm.left.from(top, k), rows, depth, block);
        for (int64_t column = 0; column < gemm.columns; column += kWidth) {
          pack_right(gemm.right.from(k, column), depth, gemm.columns - column, panel);
          for (int64_t row = 0; row < rows; row += kRows) {
            multiply_tile(block + row * kDepthAtOnce, panel, depth,
                          {.out = gemm.out + (top + row) * gemm.out_stride + column,
                           .stride = gemm.out_stride,
                           .rows = std::min<int64_t>(kRows, rows - row),
                           .columns = std::min(kWidth, gemm.columns - column),
                           .replaces = k == 0 && !subtracts,
                           .subtracts = subtracts});
          }
        }
      }
    }
  }

 private:
  using Tag = hn::ScalableTag<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(Tag());
  static constexpr int64_t kWidth = kVectors * kLanes;

  /// Where a tile's sums go.
  struct Place {
    T* out;
    int64_t stride;
    int64_t rows;
    int64_t columns;
    bool replaces;
    bool subtracts;
  };

  /// Copies rows to places `kDepthAtOnce` apart. The rest of the last tile is left as it is.
  static void pack_left(Strided<const T> from, int64_t rows, int64_t depth, T* HWY_RESTRICT to) {
    for (int64_t row = 0; row < rows; ++row, to += kDepthAtOnce) {
      if (from.column_stride == 1) {
        std::copy_n(&from(row, 0), depth, to);
      } else {
        for (int64_t k = 0; k < depth; ++k) to[k] = from(row, k);
      }
    }
  }

  /// Copies up to `kWidth` columns, and fills up with zeros.
  static void pack_right(Strided<const T> from, int64_t depth, int64_t columns,
                         T* HWY_RESTRICT to) {
    if (columns < kWidth) std::fill_n(to, depth * kWidth, T{});
    for (int64_t k = 0; k < depth; ++k, to += kWidth) {
      if (columns >= kWidth && from.column_stride == 1) {
        for (int64_t c = 0; c < kWidth; c += kLanes)
          hn::StoreU(hn::LoadU(Tag(), &from(k, c)), Tag(), to + c);
      } else {
        for (int64_t c = 0; c < std::min(columns, kWidth); ++c) to[c] = from(k, c);
      }
    }
  }

  static HWY_NOINLINE void multiply_tile(const T* left, const T* right, int64_t depth,
                                         const Place& place) {
    for (int64_t row = 0; row < place.rows; ++row) {
      const T* const out = place.out + row * place.stride;
      for (int64_t c = 0; c < place.columns; c += kLanes) __builtin_prefetch(out + c);
      __builtin_prefetch(out + place.columns - 1);
    }
    const Tag tag;
    hn::Vec<Tag> sums[kRows * kVectors];
    TENON_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(tag);
    for (int64_t k = 0; k < depth; ++k, ++left, right += kWidth) {
      TENON_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i) {
        const auto a = hn::Set(tag, left[i / kVectors * kDepthAtOnce]);
        const auto b = hn::LoadU(tag, right + i % kVectors * kLanes);
        if constexpr (std::is_floating_point_v<T>) {
          sums[i] = hn::MulAdd(a, b, sums[i]);
        } else {
          sums[i] = hn::Add(sums[i], hn::Mul(a, b));
        }
      }
    }
    const auto [out, stride, rows, columns, replaces, subtracts] = place;
    if (rows == kRows && columns == kWidth) {
      TENON_UNROLLED
      for (int i = 0; i < kRows * kVectors; ++i) {
        T* const to = out + i / kVectors * stride + i % kVectors * kLanes;
        if (!replaces) {
          sums[i] = subtracts ? hn::LoadU(tag, to) - sums[i] : hn::LoadU(tag, to) + sums[i];
        }
        hn::StoreU(sums[i], tag, to);
      }
      return;
    }
    alignas(64) std::array<T, kRows * kWidth> results;
    TENON_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i) hn::StoreU(sums[i], tag, &results[i * kLanes]);
    store_part(results.data(), place);
  }

  static void store_part(const T* HWY_RESTRICT sums, Place place) {
    for (int64_t row = 0; row < place.rows; ++row, sums += kWidth) {
      T* HWY_RESTRICT out = place.out + row * place.stride;
      for (int64_t c = 0; c < place.columns; ++c) {
        out[c] = place.replaces ? sums[c] : place.subtracts ? out[c] - sums[c] : out[c] + sums[c];
      }
    }
  }
};

void multiply_doubles(const TypedGemm<double>& gemm) { Blocks<double>::multiply(gemm); }
void multiply_words(const TypedGemm<uint32_t>& gemm) { Blocks<uint32_t>::multiply(gemm); }
void multiply_long_words(const TypedGemm<uint64_t>& gemm) { Blocks<uint64_t>::multiply(gemm); }

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {
namespace {

HWY_EXPORT(multiply_doubles);
HWY_EXPORT(multiply_words);
HWY_EXPORT(multiply_long_words);

/// Packing would cost such a product as much as its arithmetic.
template <class T>
bool is_thin(const TypedGemm<T>& gemm) {
  return gemm.rows < 4 || gemm.columns < 4 || gemm.depth < 4;
}

template <class T>
void multiply_plainly(const TypedGemm<T>& gemm) {
  const bool subtracts = gemm.accumulation == Accumulation::kSubtractFrom;
  for (int64_t row = 0; row < gemm.rows; ++row) {
    T* const out = gemm.out + row * gemm.out_stride;
    if (gemm.right.column_stride != 1 || gemm.columns < 4) {
      for (int64_t c = 0; c < gemm.columns; ++c) {
        T sum{};
        for (int64_t k = 0; k < gemm.depth; ++k) sum += gemm.left(row, k) * gemm.right(k, c);
        out[c] = subtracts ? out[c] - sum : sum;
      }
      continue;
    }
    if (!subtracts) std::fill_n(out, gemm.columns, T{});
    for (int64_t k = 0; k < gemm.depth; ++k) {
      const T factor = subtracts ? -gemm.left(row, k) : gemm.left(row, k);
      const T* const across = &gemm.right(k, 0);
      for (int64_t c = 0; c < gemm.columns; ++c) out[c] += factor * across[c];
    }
  }
}

/// A row of complex numbers is a row of twice as many reals. Each right element becomes the 2 x 2
/// matrix that multiplies by it.
template <class Real>
void multiply_complex(const TypedGemm<std::complex<Real>>& gemm, const Threads& threads) {
  const int64_t depth = 2 * gemm.depth;
  const int64_t columns = 2 * gemm.columns;
  Tensor memory = uninitialized(kDTypeOf<Real>, {gemm.rows + columns, depth});
  const Strided<Real> left{memory.data<Real>(), depth};
  const Strided<Real> right{left.data + gemm.rows * depth, columns};
  for (int64_t row = 0; row < gemm.rows; ++row) {
    for (int64_t k = 0; k < gemm.depth; ++k) {
      left(row, 2 * k) = gemm.left(row, k).real();
      left(row, 2 * k + 1) = gemm.left(row, k).imag();
    }
  }
  for (int64_t k = 0; k < gemm.depth; ++k) {
    for (int64_t c = 0; c < gemm.columns; ++c) {
      right(2 * k, 2 * c) = right(2 * k + 1, 2 * c + 1) = gemm.right(k, c).real();
      right(2 * k, 2 * c + 1) = gemm.right(k, c).imag();
      right(2 * k + 1, 2 * c) = -gemm.right(k, c).imag();
    }
  }
  auto* const out = reinterpret_cast<Real*>(gemm.out);
  if constexpr (std::is_same_v<Real, float>) {
    if (gemm.accumulation == Accumulation::kReplace) {
      return multiply(
          {left.data, depth},
          {gemm.rows, depth, columns, Matrix{right.data, columns}, out, 2 * gemm.out_stride},
          threads);
    }
  }
  multiply_typed<Real>(
      {gemm.rows, depth, columns, left, right, out, 2 * gemm.out_stride, gemm.accumulation},
      threads);
}

template <class T>
void multiply_rows(const TypedGemm<T>& gemm) {
  if (is_thin(gemm)) return multiply_plainly(gemm);
  if constexpr (std::is_same_v<T, double>) {
    HWY_DYNAMIC_DISPATCH(multiply_doubles)(gemm);
  } else if constexpr (std::is_same_v<T, uint32_t>) {
    HWY_DYNAMIC_DISPATCH(multiply_words)(gemm);
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    HWY_DYNAMIC_DISPATCH(multiply_long_words)(gemm);
  } else {
    multiply_plainly(gemm);
  }
}

}  // namespace

template <class T>
void multiply_typed(const TypedGemm<T>& gemm, const Threads& threads) {
  if constexpr (kIsComplex<T>) {
    if (!is_thin(gemm)) return multiply_complex(gemm, threads);
  }
  // Whole tiles, so that a row's sums do not depend on the number of threads.
  constexpr int64_t kShare = 8;
  const int64_t shares = std::max<int64_t>(1, gemm.rows / kShare);
  const double cycles = static_cast<double>(gemm.depth) * static_cast<double>(gemm.columns);
  threads.for_ranges(shares, cycles, [&](int64_t begin, int64_t end) {
    TypedGemm<T> part = gemm;
    part.rows = (end == shares ? gemm.rows : end * kShare) - begin * kShare;
    part.left.data += begin * kShare * gemm.left.row_stride;
    part.out += begin * kShare * gemm.out_stride;
    multiply_rows(part);
  });
}

template void multiply_typed(const TypedGemm<float>&, const Threads&);
template void multiply_typed(const TypedGemm<double>&, const Threads&);
template void multiply_typed(const TypedGemm<complex64>&, const Threads&);
template void multiply_typed(const TypedGemm<complex128>&, const Threads&);
template void multiply_typed(const TypedGemm<uint8_t>&, const Threads&);
template void multiply_typed(const TypedGemm<uint16_t>&, const Threads&);
template void multiply_typed(const TypedGemm<uint32_t>&, const Threads&);
template void multiply_typed(const TypedGemm<uint64_t>&, const Threads&);

}  // namespace tenon::kernels
#endif
