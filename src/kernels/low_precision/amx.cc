// AMX has eight registers, called tiles, of 16 rows by 16 words. Tiles 0 to 3 hold the sums, of 32
// rows by 32 columns or of 16 by 64, and the others the operands.
//
// The instructions are written out, because GCC's intrinsics for them do not tell the optimiser
// that they touch memory.
#include "kernels/low_precision/amx.h"

#if defined(__x86_64__)

#include <algorithm>
#include <array>

#include "kernels/streaming.h"

namespace tenon::kernels::low_precision {
namespace {

constexpr int64_t kTileSide = 16;
constexpr int64_t kPanelColumns = 2 * kTileSide;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kPanelRowBytes = kPanelColumns * sizeof(uint32_t);

static_assert(kGroupRows == 2 * kTileSide);

/// The operand of `ldtilecfg`.
struct alignas(64) TileConfig {
  uint8_t palette = 1;
  std::array<uint8_t, 15> reserved = {};
  std::array<uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
  std::array<uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
};

void configure_tiles() {
  static constexpr TileConfig kConfig;
  asm volatile("ldtilecfg %0" : : "m"(kConfig));
}

/// Spares the system saving 8 kB at each switch of threads.
void release_tiles() { asm volatile("tilerelease"); }

template <int kTile>
void zero_tile() {
  asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
}

/// A tile that `kPasses` is read once, and does not push others out of the L1 cache.
template <int kTile, bool kPasses = false>
void load_tile(const void* from, int64_t stride) {
  if constexpr (kPasses) {  // NOLINT(bugprone-branch-clone)
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(stride), "i"(kTile)
                 : "memory");
  } else {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }
}

template <int kTile>
void store_tile(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
}

template <Precision kPrecision, int kSums, int kLeft, int kWeights>
void add_tile_product() {
  if constexpr (kPrecision == Precision::kBFloat16) {  // NOLINT(bugprone-branch-clone)
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0"
                 :
                 : "i"(kSums), "i"(kLeft), "i"(kWeights));
  } else {
    asm volatile("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kWeights));
  }
}

/// Spreads a job's prefetches over its steps. It asks for every other line, since these processors
/// fetch lines in pairs and a request holds a buffer that the tiles' loads need too.
class Prefetcher {
 public:
  Prefetcher(const Job& job, int64_t steps)
      : next_(job.upcoming - job.upcoming % kPairBytes),
        due_(job.upcoming),
        step_(job.upcoming_bytes != 0 ? ceil_div(job.upcoming_bytes, steps) : 0) {}

  void step() {
    for (due_ += step_; next_ < due_; next_ += kPairBytes) prefetch_interleaved<kPairBytes>(next_);
  }

 private:
  static constexpr std::uintptr_t kPairBytes = 2 * kLineBytes;

  std::uintptr_t next_;
  std::uintptr_t due_;
  std::uintptr_t step_;
};

/// Calls `step` with each place of the left operand's first row at which a tile starts.
void for_each_step(const Job& job, int64_t run_bytes, auto step) {
  static constexpr int64_t kWhole = 0;
  for (const int64_t run : job.runs.empty() ? std::span(&kWhole, 1) : job.runs) {
    const std::byte* const start = job.left + run;
    for (const std::byte* left = start; left != start + run_bytes; left += kLineBytes) step(left);
  }
}

int64_t run_bytes_of(const Job& job) {
  return job.words * int64_t{sizeof(uint32_t)} / std::max<int64_t>(1, std::ssize(job.runs));
}

/// Up to 32 rows, by one panel at a time.
template <Precision kPrecision, bool kLeftPasses, bool kWeightsPass>
[[gnu::flatten]] void multiply_tall(const Job& job) {
  const int64_t run_bytes = run_bytes_of(job);
  const int64_t left_stride = job.left_stride;
  const int64_t sums_bytes = job.sums_stride * int64_t{sizeof(float)};
  const uint32_t* weights = job.weights;
  Prefetcher prefetcher(job, job.words / kTileSide * ceil_div(job.columns, kPanelColumns));
  for (int64_t column = 0; column < job.columns; column += kPanelColumns) {
    zero_tile<0>();
    zero_tile<1>();
    zero_tile<2>();
    zero_tile<3>();
    const bool is_wide = job.columns - column > kTileSide;
    for_each_step(job, run_bytes, [&](const std::byte* left) {
      load_tile<4, kLeftPasses>(left, left_stride);
      load_tile<6, kWeightsPass>(weights, kPanelRowBytes);
      add_tile_product<kPrecision, 0, 4, 6>();
      if (is_wide) {
        load_tile<7, kWeightsPass>(weights + kTileSide, kPanelRowBytes);
        add_tile_product<kPrecision, 1, 4, 7>();
      }
      load_tile<5, kLeftPasses>(left + kTileSide * left_stride, left_stride);
      add_tile_product<kPrecision, 2, 5, 6>();
      if (is_wide) add_tile_product<kPrecision, 3, 5, 7>();
      prefetcher.step();
      weights += kTileSide * kPanelColumns;
    });
    float* const sums = job.sums + column;
    float* const lower_sums = sums + kTileSide * job.sums_stride;
    store_tile<0>(sums, sums_bytes);
    if (is_wide) store_tile<1>(sums + kTileSide, sums_bytes);
    store_tile<2>(lower_sums, sums_bytes);
    if (is_wide) store_tile<3>(lower_sums + kTileSide, sums_bytes);
  }
}

/// Up to 16 rows. They take two panels at a time, since a product waits for the last one that added
/// to the same sums.
template <Precision kPrecision>
[[gnu::flatten]] void multiply_short(const Job& job) {
  const int64_t run_bytes = run_bytes_of(job);
  const int64_t left_stride = job.left_stride;
  const int64_t sums_bytes = job.sums_stride * int64_t{sizeof(float)};
  const int64_t panel_words = job.words * kPanelColumns;
  Prefetcher prefetcher(job, job.words / kTileSide * ceil_div(job.columns, 2 * kPanelColumns));
  for (int64_t column = 0; column < job.columns; column += 2 * kPanelColumns) {
    const bool has_two = job.columns - column > kPanelColumns;
    const uint32_t* weights = job.weights + column * job.words;
    zero_tile<0>();
    zero_tile<1>();
    zero_tile<2>();
    zero_tile<3>();
    for_each_step(job, run_bytes, [&](const std::byte* left) {
      load_tile<4>(left, left_stride);
      load_tile<5, true>(weights, kPanelRowBytes);
      add_tile_product<kPrecision, 0, 4, 5>();
      load_tile<6, true>(weights + kTileSide, kPanelRowBytes);
      add_tile_product<kPrecision, 1, 4, 6>();
      if (has_two) {
        load_tile<7, true>(weights + panel_words, kPanelRowBytes);
        add_tile_product<kPrecision, 2, 4, 7>();
        load_tile<5, true>(weights + panel_words + kTileSide, kPanelRowBytes);
        add_tile_product<kPrecision, 3, 4, 5>();
      }
      prefetcher.step();
      weights += kTileSide * kPanelColumns;
    });
    float* const sums = job.sums + column;
    store_tile<0>(sums, sums_bytes);
    store_tile<1>(sums + kTileSide, sums_bytes);
    if (!has_two) continue;
    store_tile<2>(sums + 2 * kTileSide, sums_bytes);
    store_tile<3>(sums + 3 * kTileSide, sums_bytes);
  }
}

template <Precision kPrecision>
void multiply_tiles(const Job& job) {
  // What of the L1 cache may go to an operand that is read again.
  constexpr int64_t kKeptLeftBytes = 24 << 10;
  constexpr int64_t kKeptWeightBytes = 16 << 10;
  if (job.rows <= kTileSide) return multiply_short<kPrecision>(job);
  const int64_t row_bytes = job.words * int64_t{sizeof(uint32_t)};
  // Runs overlap, so each finds most of its rows in the cache.
  if (job.runs.empty() && kGroupRows * row_bytes > kKeptLeftBytes) {
    return multiply_tall<kPrecision, true, true>(job);
  }
  job.columns* row_bytes > kKeptWeightBytes ? multiply_tall<kPrecision, false, true>(job)
                                            : multiply_tall<kPrecision, false, false>(job);
}

template <Precision kPrecision>
constexpr Microkernel kAmx{
    .name = "AMX",
    .precision = kPrecision,
    .left = kPrecision == Precision::kBFloat16 ? LeftFormat::kBFloat16 : LeftFormat::kUInt8,
    .panel_columns = kPanelColumns,
    .multiply = multiply_tiles<kPrecision>,
    .word_step = kTileSide,
    .reads_runs = true,
    .acquire = configure_tiles,
    .release = release_tiles,
};

}  // namespace

const Microkernel& amx_microkernel(Precision precision) {
  return precision == Precision::kBFloat16 ? kAmx<Precision::kBFloat16> : kAmx<Precision::kInt8>;
}

}  // namespace tenon::kernels::low_precision

#endif
