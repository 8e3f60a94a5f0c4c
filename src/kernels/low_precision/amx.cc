// AMX has eight registers, called tiles, of 16 rows by 16 words. Tiles 0 to 3 hold the sums of 32
// rows by 32 columns, 4 and 5 the left operand, and 6 and 7 the weights.
//
// The instructions are written out, because GCC's intrinsics for them do not tell the optimiser
// that they touch memory.
#include "kernels/low_precision/amx.h"

#if defined(__x86_64__)

#include <array>

#include "kernels/streaming.h"

namespace tenon::kernels::low_precision {
namespace {

constexpr int64_t kTileSide = 16;
constexpr int64_t kPanelColumns = 2 * kTileSide;
constexpr int64_t kLineBytes = 64;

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

template <int kTile>
void load_tile(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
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

template <Precision kPrecision, bool kIsTall>
void multiply_tiles(const Job& job) {
  constexpr int64_t kPanelRowBytes = kPanelColumns * sizeof(uint32_t);
  const int64_t steps = job.words / kTileSide;
  const int64_t lines_per_step =
      ceil_div(job.upcoming_bytes, kLineBytes * steps * ceil_div(job.columns, kPanelColumns));
  const int64_t left_stride = job.left_stride;
  const int64_t sums_bytes = job.sums_stride * int64_t{sizeof(float)};
  const uint32_t* weights = job.weights;
  std::uintptr_t upcoming = job.upcoming;
  for (int64_t column = 0; column < job.columns; column += kPanelColumns) {
    zero_tile<0>();
    zero_tile<1>();
    if constexpr (kIsTall) {
      zero_tile<2>();
      zero_tile<3>();
    }
    const std::byte* left = job.left;
    for (int64_t step = 0; step < steps; ++step) {
      load_tile<4>(left, left_stride);
      load_tile<6>(weights, kPanelRowBytes);
      add_tile_product<kPrecision, 0, 4, 6>();
      load_tile<7>(weights + kTileSide, kPanelRowBytes);
      add_tile_product<kPrecision, 1, 4, 7>();
      if constexpr (kIsTall) {
        load_tile<5>(left + kTileSide * left_stride, left_stride);
        add_tile_product<kPrecision, 2, 5, 6>();
        add_tile_product<kPrecision, 3, 5, 7>();
      }
      for (int64_t line = 0; line < lines_per_step; ++line, upcoming += kLineBytes) {
        prefetch_interleaved(upcoming);
      }
      left += kLineBytes;
      weights += kTileSide * kPanelColumns;
    }
    float* const sums = job.sums + column;
    store_tile<0>(sums, sums_bytes);
    store_tile<1>(sums + kTileSide, sums_bytes);
    if constexpr (kIsTall) {
      store_tile<2>(sums + kTileSide * job.sums_stride, sums_bytes);
      store_tile<3>(sums + kTileSide * job.sums_stride + kTileSide, sums_bytes);
    }
  }
}

template <Precision kPrecision>
constexpr Microkernel kAmx{
    .name = "AMX",
    .precision = kPrecision,
    .left = kPrecision == Precision::kBFloat16 ? LeftFormat::kBFloat16 : LeftFormat::kUInt8,
    .panel_columns = kPanelColumns,
    .multiply =
        [](const Job& job) {
          job.rows > kTileSide ? multiply_tiles<kPrecision, true>(job)
                               : multiply_tiles<kPrecision, false>(job);
        },
    .word_step = kTileSide,
    .acquire = configure_tiles,
    .release = release_tiles,
};

}  // namespace

const Microkernel& amx_microkernel(Precision precision) {
  return precision == Precision::kBFloat16 ? kAmx<Precision::kBFloat16> : kAmx<Precision::kInt8>;
}

}  // namespace tenon::kernels::low_precision

#endif
