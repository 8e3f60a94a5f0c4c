#include "kernels/microkernel.h"

#include <algorithm>
#include <utility>

#include "kernels/scratch.h"
#include "kernels/transpose.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/microkernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::HWY_NAMESPACE {
namespace {

using namespace math;

// A tile's sums, a row of weights and one broadcast input fill 15 of 16 registers, or 29 of 32.
constexpr int kPanelVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
// Multiply-adds that must be independent to keep two units with a latency of four busy.
constexpr int kSumsInFlight = 8;

/// Finishes sums that do not fill their vectors. A vector may be read beyond the last.
HWY_NOINLINE void store_ragged(const float* sums, int rows, int width, const TileJob& job,
                               int64_t offset) {
  const TileOutput& output = job.output;
  for (int64_t column = 0; column < job.ragged_columns; column += kLanes) {
    const int64_t count = std::min(kLanes, job.ragged_columns - column);
    const Floats bias = job.bias != nullptr ? load_first(job.bias + column, count) : splat(0);
    for (int r = 0; r < rows; ++r) {
      const int64_t at = offset + r * output.row_stride + column;
      Floats sum = load(sums + r * width + job.skipped_lanes + column) + bias;
      if (output.addend != nullptr) sum += load_first(output.addend + at, count);
      if (output.clamp != nullptr) sum = clamp(sum, output.clamp->low, output.clamp->high);
      count == kLanes ? store(sum, output.out + at) : store_first(sum, output.out + at, count);
    }
  }
}

template <int kRows, int kVectors>
class Tile {
 public:
  static void run(const TileJob& job) {
    for (int64_t row = 0; row < job.tile_rows; ++row) {
      const int64_t left_offset = job.left_offset + row * job.left_step;
      const int64_t corner = row * kRows * job.output.row_stride;
      const float* upcoming = job.upcoming + row * job.upcoming_share;
      for (int64_t panel = 0; panel < job.panel_count; ++panel) {
        const int64_t column = panel * kVectors * kLanes;
        Tile tile;
        tile.start(job, corner, column);
        tile.accumulate(job, left_offset, panel * job.panel_stride, upcoming);
        tile.finish(job, corner + column);
      }
    }
  }

 private:
  // A small tile takes turns between several sets of sums.
  static constexpr int kSets = kRows * kVectors >= kSumsInFlight       ? 1
                               : 2 * kRows * kVectors >= kSumsInFlight ? 2
                                                                       : kTileUnroll;

  HWY_INLINE void start(const TileJob& job, int64_t corner, int64_t column) {
    const bool has_bias = job.bias != nullptr && job.ragged_columns == 0;
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      const Floats zero = splat(0);
      const Floats bias = has_bias ? load(job.bias + column + v * kLanes) : zero;
      TENON_UNROLLED
      for (int set = 0; set < kSets; ++set) {
        TENON_UNROLLED
        for (int r = 0; r < kRows; ++r) sums_[set][r][v] = set == 0 ? bias : zero;
      }
    }
    // The last float's line is the one that the tile to the left has not touched.
    const TileOutput& output = job.output;
    const float* ends = (output.addend != nullptr ? output.addend : output.out) + corner + column;
    TENON_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      __builtin_prefetch(ends + r * output.row_stride + kVectors * kLanes - 1);
    }
  }

  HWY_INLINE void accumulate(const TileJob& job, int64_t left_offset, int64_t panel_offset,
                             const float* upcoming) {
    const int64_t stride = job.weight_stride;
    const int64_t upcoming_step = job.upcoming_step;
    upcoming += panel_offset;
    for (const Segment& segment : job.segments) {
      const float* weights = job.weights + panel_offset + segment.start * stride;
      const float* rows[kRows];
      TENON_UNROLLED
      for (int r = 0; r < kRows; ++r) rows[r] = segment.rows[r] + left_offset;
      const auto length = static_cast<size_t>(segment.length);
      size_t k = 0;
      for (; k < length - length % kTileUnroll; k += kTileUnroll) {
        TENON_UNROLLED
        for (int i = 0; i < kVectors * kLanes; i += kFloatsPerCacheLine) {
          __builtin_prefetch(upcoming + i, 0, 2);
        }
        upcoming += upcoming_step;
        TENON_UNROLLED
        for (int i = 0; i < kTileUnroll; ++i, weights += stride) {
          step(i % kSets, rows, k + i, weights);
        }
      }
      HWY_UNROLL(1)
      for (; k < length; ++k, weights += stride) step(0, rows, k, weights);
    }
  }

  HWY_INLINE void step(int set, const float* const* rows, size_t k, const float* weights) {
    Floats across[kVectors];
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      across[v] = load(weights + v * kLanes);
    }
    TENON_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Floats input = splat(rows[r][k]);
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        sums_[set][r][v] = add_product(sums_[set][r][v], input, across[v]);
      }
    }
  }

  HWY_INLINE void finish(const TileJob& job, int64_t offset) {
    TENON_UNROLLED
    for (int set = 1; set < kSets; ++set) {
      TENON_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        TENON_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          sums_[0][r][v] = hn::Add(sums_[0][r][v], sums_[set][r][v]);
        }
      }
    }
    if (HWY_LIKELY(job.ragged_columns == 0)) return store_sums(sums_[0], job.output, offset);
    HWY_ALIGN float spilled[(kRows * kVectors + 1) * kLanes];
    TENON_UNROLLED
    for (int i = 0; i < kRows * kVectors; ++i)
      store(sums_[0][i / kVectors][i % kVectors], spilled + i * kLanes);
    store(splat(0), spilled + kRows * kVectors * kLanes);
    store_ragged(spilled, kRows, kVectors * kLanes, job, offset);
  }

  Floats sums_[kSets][kRows][kVectors];
};

void pack_panel(const float* from, int64_t row_stride, int64_t column_stride, int64_t depth,
                int64_t columns, const float* scales, float* panel) {
  const int64_t width = round_up(columns, kLanes);
  if (column_stride != 1) {
    if (width != columns) std::fill_n(panel, depth * width, 0.0F);
    transpose_words(reinterpret_cast<const uint32_t*>(from), column_stride,
                    reinterpret_cast<uint32_t*>(panel), width, columns, depth);
    if (scales == nullptr) return;
    from = panel;
    row_stride = width;
  }
  for (int64_t c = 0; c < columns; c += kLanes) {
    const int64_t count = std::min(kLanes, columns - c);
    const Floats scale = scales != nullptr ? load_first(scales + c, count) : splat(1);
    for (int64_t k = 0; k < depth; ++k) {
      const float* row = from + k * row_stride + c;
      store((count == kLanes ? load(row) : load_first(row, count)) * scale, panel + k * width + c);
    }
  }
}

template <int... kIndices>
constexpr Microkernels list_microkernels(std::integer_sequence<int, kIndices...>) {
  Microkernels list{kLanes, kPanelVectors * kLanes, {}, pack_panel};
  ((list.tiles[kIndices / kPanelVectors][kIndices % kPanelVectors] =
        Tile<kIndices / kPanelVectors + 1, kIndices % kPanelVectors + 1>::run),
   ...);
  return list;
}

const Microkernels* target_microkernels() {
  static_assert(kPanelVectors <= kMostPanelVectors && kPanelVectors * kLanes <= kMostPanelColumns);
  static constexpr Microkernels kList =
      list_microkernels(std::make_integer_sequence<int, kTileRows * kPanelVectors>());
  return &kList;
}

}  // namespace
}  // namespace tenon::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels {

HWY_EXPORT(target_microkernels);

const Microkernels& microkernels() { return *HWY_DYNAMIC_DISPATCH(target_microkernels)(); }

}  // namespace tenon::kernels
#endif
