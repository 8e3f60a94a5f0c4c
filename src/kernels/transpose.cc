#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transpose.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR

/// Four words from every fourth row, one group in each 128-bit block.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint32_t* from, int64_t stride) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    const auto half_rows = static_cast<int64_t>(hn::Lanes(half));
    return hn::Combine(d, load_blocks(half, from + half_rows * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Four columns of as many rows as there are lanes. No shuffle crosses a 128-bit block.
template <class D>
HWY_INLINE void transpose_strip(D d, const uint32_t* from, int64_t from_stride, uint32_t* to,
                                int64_t to_stride) {
  const hn::Repartition<uint64_t, D> pairs;
  const auto row0 = load_blocks(d, from, from_stride);
  const auto row1 = load_blocks(d, from + from_stride, from_stride);
  const auto row2 = load_blocks(d, from + 2 * from_stride, from_stride);
  const auto row3 = load_blocks(d, from + 3 * from_stride, from_stride);
  const auto left01 = hn::BitCast(pairs, hn::InterleaveLower(d, row0, row1));
  const auto left23 = hn::BitCast(pairs, hn::InterleaveLower(d, row2, row3));
  const auto right01 = hn::BitCast(pairs, hn::InterleaveUpper(d, row0, row1));
  const auto right23 = hn::BitCast(pairs, hn::InterleaveUpper(d, row2, row3));
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, left01, left23)), d, to);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, left01, left23)), d, to + to_stride);
  hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, right01, right23)), d, to + 2 * to_stride);
  hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, right01, right23)), d, to + 3 * to_stride);
}

/// For at least four rows and columns. The last strips overlap their neighbours, so there are no
/// remainders.
template <class D>
void transpose_strips(D d, const uint32_t* from, int64_t from_stride, uint32_t* to,
                      int64_t to_stride, int64_t rows, int64_t columns) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if constexpr (hn::MaxLanes(D()) > 4) {
    if (rows < lanes) {
      return transpose_strips(hn::Half<D>(), from, from_stride, to, to_stride, rows, columns);
    }
  }
  for (int64_t next_column = 0; next_column < columns; next_column += 4) {
    const int64_t column = HWY_MIN(next_column, columns - 4);
    for (int64_t next_row = 0; next_row < rows; next_row += lanes) {
      const int64_t row = HWY_MIN(next_row, rows - lanes);
      transpose_strip(d, from + row * from_stride + column, from_stride,
                      to + column * to_stride + row, to_stride);
    }
  }
}

#endif

void transpose_tile(const uint32_t* from, int64_t from_stride, uint32_t* to, int64_t to_stride,
                    int64_t rows, int64_t columns) {
#if HWY_TARGET != HWY_SCALAR
  if (rows >= 4 && columns >= 4) {
    return transpose_strips(hn::ScalableTag<uint32_t>(), from, from_stride, to, to_stride, rows,
                            columns);
  }
#endif
  for (int64_t column = 0; column < columns; ++column) {
    for (int64_t row = 0; row < rows; ++row) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(transpose_tile);

void transpose_words(const uint32_t* from, int64_t from_stride, uint32_t* to, int64_t to_stride,
                     int64_t rows, int64_t columns) {
  HWY_DYNAMIC_DISPATCH(transpose_tile)(from, from_stride, to, to_stride, rows, columns);
}

Shape permuted(const Shape& shape, std::span<const int64_t> permutation) {
  Shape result;
  for (const int64_t axis : permutation) result.push_back(shape[axis]);
  return result;
}

StridedCopy plan_transpose(const Shape& shape, std::span<const int64_t> permutation) {
  return StridedCopy(Layout(shape).permute(permutation));
}

void transpose(const Tensor& in, std::span<const int64_t> permutation, Tensor& out,
               const Threads& threads) {
  plan_transpose(in.shape(), permutation)(in, out, threads);
}

}  // namespace tenon::kernels
#endif
