#include "kernels/dots.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/dots.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

// As many as leave registers for their weights and an input.
constexpr int kDotColumns = HWY_TARGET <= HWY_AVX3 ? 4 : 2;

/// Writes the total of each of the first `kCount` vectors, and up to a vector more. Each round
/// joins them in pairs, and halves the `kWidth` lanes that make up a total.
template <int kCount, int kWidth = kLanes>
HWY_INLINE void store_totals(Floats* sums, float* totals) {
  if constexpr (kWidth == 1) {
    TENON_UNROLLED
    for (int i = 0; i < kCount; ++i) store(sums[i], totals + i * kLanes);
  } else {
#if HWY_TARGET != HWY_SCALAR
    TENON_UNROLLED
    for (int i = 0; i < kCount; i += 2) {
      const Floats upper = sums[std::min(i + 1, kCount - 1)];
      sums[i / 2] = hn::Add(hn::ConcatEven(FloatTag(), upper, sums[i]),
                            hn::ConcatOdd(FloatTag(), upper, sums[i]));
    }
#endif
    store_totals<(kCount + 1) / 2, kWidth / 2>(sums, totals);
  }
}

/// Takes `count` floats of depth, which are at most a vector.
template <int kColumns, bool kIsWhole>
HWY_INLINE void add_dots(Floats* sums, const float* const* rows, int64_t k, const float* weights,
                         int64_t stride, int64_t count) {
  Floats columns[kColumns];
  TENON_UNROLLED
  for (int c = 0; c < kColumns; ++c) {
    const float* from = weights + c * stride + k;
    columns[c] = kIsWhole ? load(from) : load_first(from, count);
  }
  TENON_UNROLLED
  for (int r = 0; r < kTileRows; ++r) {
    const Floats input = kIsWhole ? load(rows[r] + k) : load_first(rows[r] + k, count);
    TENON_UNROLLED
    for (int c = 0; c < kColumns; ++c) {
      sums[r * kColumns + c] = add_product(sums[r * kColumns + c], input, columns[c]);
    }
  }
}

/// Computes `kColumns` of one tile, from `column` on. A short tile repeats its last row.
template <int kColumns>
HWY_NOINLINE void run_dots(const TileJob& job, int64_t row_count, int64_t tile, int64_t column) {
  constexpr int kSums = kTileRows * kColumns;
  const int64_t stride = job.weight_stride;
  const int64_t left_offset = job.left_offset + tile * job.left_step;
  Floats sums[kSums];
  TENON_UNROLLED
  for (int i = 0; i < kSums; ++i) sums[i] = splat(0);
  for (const Segment& segment : job.segments) {
    const float* rows[kTileRows];
    TENON_UNROLLED
    for (int r = 0; r < kTileRows; ++r) {
      rows[r] = segment.rows[std::min<int64_t>(r, row_count - 1)] + left_offset;
    }
    const float* weights = job.weights + column * stride + segment.start;
    int64_t k = 0;
    for (; k + kLanes <= segment.length; k += kLanes) {
      add_dots<kColumns, true>(sums, rows, k, weights, stride, kLanes);
    }
    if (k < segment.length) {
      add_dots<kColumns, false>(sums, rows, k, weights, stride, segment.length - k);
    }
  }

  float totals[kSums + kLanes];
  store_totals<kSums>(sums, totals);
  const auto [out, out_stride, addend, clamp] = job.output;
  for (int r = 0; r < kTileRows && r < row_count; ++r) {
    const int64_t at = (tile * row_count + r) * out_stride + column;
    for (int c = 0; c < kColumns; ++c) {
      float total = totals[r * kColumns + c];
      if (job.scales != nullptr) total *= job.scales[column + c];
      if (job.bias != nullptr) total += job.bias[column + c];
      if (addend != nullptr) total += addend[at + c];
      out[at + c] = clamp != nullptr ? std::clamp(total, clamp->low, clamp->high) : total;
    }
  }
}

template <int kColumns>
HWY_INLINE void run_dots_from(const TileJob& job, int64_t rows, int64_t tile, int64_t column) {
  for (; column + kColumns <= job.ragged_columns; column += kColumns) {
    run_dots<kColumns>(job, rows, tile, column);
  }
  if constexpr (kColumns > 1) run_dots_from<kColumns - 1>(job, rows, tile, column);
}

void all_dots(const TileJob& job, int64_t rows) {
  for (int64_t tile = 0; tile < job.tile_rows; ++tile) {
    run_dots_from<kDotColumns>(job, rows, tile, 0);
  }
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(all_dots);

bool dots_win(std::span<const Segment> segments, int64_t columns, int64_t lanes) {
  // Costs are in an ordinary microkernel's steps. A lone column takes as long to load as two.
  constexpr int64_t kStepsToTotal = 4;
  int64_t depth = 0;
  int64_t steps = kStepsToTotal;
  for (const Segment& segment : segments) {
    depth += segment.length;
    steps += (segment.length + lanes - 1) / lanes;
  }
  return std::max<int64_t>(columns, 2) * steps < depth;
}

void multiply_by_dots(const TileJob& job, int64_t rows) {
  HWY_DYNAMIC_DISPATCH(all_dots)(job, rows);
}

}  // namespace tenon::kernels
#endif
