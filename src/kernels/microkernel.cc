#include "kernels/microkernel.h"

#include <algorithm>
#include <utility>

#include "kernels/scratch.h"
#include "kernels/streaming.h"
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
// Where a vector is a whole cache line, weights leave the L2 cache too late unless they are asked
// for this far ahead. A tile of one row or one vector has no loads to spare for that.
constexpr int kFloatsAhead = 256;

/// Finishes sums that do not fill their vectors. A vector may be read beyond the last.
HWY_NOINLINE void store_ragged(const float* sums, int rows, int width, const TileJob& job,
                               int64_t offset) {
  const TileOutput& output = job.output;
  for (int64_t column = 0; column < job.ragged_columns; column += kLanes) {
    const int64_t count = std::min(kLanes, job.ragged_columns - column);
    const Floats bias = job.bias != nullptr ? load_first(job.bias + column, count) : splat(0);
    const Floats scale = job.scales != nullptr ? load_first(job.scales + column, count) : splat(1);
    for (int r = 0; r < rows; ++r) {
      const int64_t at = offset + r * output.row_stride + column;
      Floats sum = hn::MulAdd(load(sums + r * width + job.skipped_lanes + column), scale, bias);
      if (output.addend != nullptr) sum += load_first(output.addend + at, count);
      if (output.clamp != nullptr) sum = clamp(sum, output.clamp->low, output.clamp->high);
      count == kLanes ? store(sum, output.out + at) : store_first(sum, output.out + at, count);
    }
  }
}

enum class Fetch : uint8_t { kNothing, kUpcoming, kStream };

template <int kRows, int kVectors>
class Tile {
 public:
  static void run(const TileJob& job) {
    const bool is_plain = job.segments.size() == 1 && job.weight_stride == kWidth &&
                          job.ragged_columns == 0 && job.segments[0].length % kTileUnroll == 0 &&
                          job.segments[0].length > 0;
    if (!is_plain) return run_any(job);
    if constexpr (kVectors == kPanelVectors) {
      if (job.streams) return run_plain<Fetch::kStream>(job);
    }
    job.upcoming_step != 0 ? run_plain<Fetch::kUpcoming>(job) : run_plain<Fetch::kNothing>(job);
  }

 private:
  static constexpr int64_t kWidth = kVectors * kLanes;
  // A small tile takes turns between several sets of sums.
  static constexpr int kSets = kRows * kVectors >= kSumsInFlight       ? 1
                               : 2 * kRows * kVectors >= kSumsInFlight ? 2
                                                                       : kTileUnroll;

  // GCC would not compile a default constructor for the target, as NEON's vectors need.
  HWY_INLINE Tile() {}  // NOLINT(modernize-use-equals-default)

  /// The usual job. So little stands between two tiles that the processor overlaps them, which is
  /// worth a tenth of a deep product and a third of a shallow one.
  template <Fetch kFetch>
  static HWY_NOINLINE void run_plain(const TileJob& job) {
    const Segment& segment = job.segments[0];
    const int64_t depth = segment.length;
    const int64_t width = job.panel_count * kWidth;
    const int64_t upcoming_step = job.upcoming_step;
    const float* const bias = job.scales == nullptr ? job.bias : nullptr;
    TileOutput output = job.output;
    for (int64_t row = 0; row < job.tile_rows; ++row) {
      const float* rows[kRows];
      TENON_UNROLLED
      for (int r = 0; r < kRows; ++r)
        rows[r] = segment.rows[r] + job.left_offset + row * job.left_step;
      const float* panel = job.weights + segment.start * kWidth;
      const float* next_panel = job.upcoming + row * job.upcoming_share;
      for (int64_t column = 0; column < width; column += kWidth) {
        Tile tile;
        tile.start(bias != nullptr ? bias + column : nullptr);
        const float* weights = panel;
        const float* upcoming = next_panel;
        int64_t k = 0;
        do {
          if constexpr (kFetch == Fetch::kUpcoming) {
            prefetch(std::exchange(upcoming, upcoming + upcoming_step));
          } else if constexpr (kFetch == Fetch::kStream) {
            stream(weights);
          }
          TENON_UNROLLED
          for (int i = 0; i < kTileUnroll; ++i)
            tile.step(i % kSets, rows, k + i, weights + i * kWidth);
          weights += kTileUnroll * kWidth;
        } while ((k += kTileUnroll) < depth);
        tile.join_sets();
        if (job.scales != nullptr) tile.scale(job, column);
        store_sums(tile.sums_[0], output, column);
        panel += job.panel_stride;
        next_panel += job.panel_stride;
      }
      output.out += kRows * output.row_stride;
      if (output.addend != nullptr) output.addend += kRows * output.row_stride;
    }
  }

  static HWY_NOINLINE void run_any(const TileJob& job) {
    const bool is_whole = job.ragged_columns == 0;
    const float* const bias = is_whole && job.scales == nullptr ? job.bias : nullptr;
    for (int64_t row = 0; row < job.tile_rows; ++row) {
      const int64_t left_offset = job.left_offset + row * job.left_step;
      const int64_t corner = row * kRows * job.output.row_stride;
      for (int64_t panel = 0; panel < job.panel_count; ++panel) {
        Tile tile;
        tile.start(bias != nullptr ? bias + panel * kWidth : nullptr);
        tile.accumulate(job, left_offset, panel * job.panel_stride,
                        job.upcoming + row * job.upcoming_share);
        tile.join_sets();
        if (is_whole && job.scales != nullptr) tile.scale(job, panel * kWidth);
        tile.finish(job, corner + panel * kWidth);
      }
    }
  }

  static HWY_INLINE void prefetch(const float* weights) {
    TENON_UNROLLED
    for (int i = 0; i < kWidth; i += kFloatsPerCacheLine) __builtin_prefetch(weights + i, 0, 2);
  }

  static HWY_INLINE void stream(const float* weights) {
    TENON_UNROLLED
    for (int i = 0; i < kTileUnroll * kWidth; i += kFloatsPerCacheLine) {
      prefetch_interleaved(reinterpret_cast<std::uintptr_t>(weights + i) + kStreamingDistance);
    }
  }

  HWY_INLINE void start(const float* bias) {
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      const Floats zero = splat(0);
      const Floats first = bias != nullptr ? load(bias + v * kLanes) : zero;
      TENON_UNROLLED
      for (int set = 0; set < kSets; ++set) {
        TENON_UNROLLED
        for (int r = 0; r < kRows; ++r) sums_[set][r][v] = set == 0 ? first : zero;
      }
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
        if (upcoming_step != 0) prefetch(std::exchange(upcoming, upcoming + upcoming_step));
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
      if constexpr (kRows > 1 && kVectors > 1 && kLanes == kFloatsPerCacheLine) {
        __builtin_prefetch(weights + v * kLanes + kFloatsAhead);
      }
    }
    TENON_UNROLLED
    for (int r = 0; r < kRows; ++r) {
      const Floats input = splat(rows[r][k]);
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        Floats& sum = sums_[set][r][v];
        // A lone row's weights need no register.
        sum = kRows == 1 ? hn::MulAdd(input, across[v], sum) : add_product(sum, input, across[v]);
      }
    }
  }

  HWY_INLINE void join_sets() {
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
  }

  /// Sums that are scaled start at zero, and get their bias here.
  HWY_INLINE void scale(const TileJob& job, int64_t column) {
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      const Floats factor = load(job.scales + column + v * kLanes);
      const Floats bias = job.bias != nullptr ? load(job.bias + column + v * kLanes) : splat(0);
      TENON_UNROLLED
      for (int r = 0; r < kRows; ++r) sums_[0][r][v] = hn::MulAdd(sums_[0][r][v], factor, bias);
    }
  }

  HWY_INLINE void finish(const TileJob& job, int64_t offset) {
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
