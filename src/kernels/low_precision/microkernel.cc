// One loop serves every instruction that works on vector registers. The instructions that Highway
// lacks are written out, so that they need no compiler flags beyond their SIMD target's.
#include "kernels/low_precision/microkernel.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/gemm.h"
#include "kernels/low_precision/amx.h"
#include "kernels/low_precision/instructions.h"
#include "kernels/streaming.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/microkernel.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::low_precision::HWY_NAMESPACE {
namespace {

using namespace kernels::HWY_NAMESPACE;
using namespace math;

constexpr int kPanelVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
// How far ahead of their use the weights are asked for, in words.
constexpr int kWordsAhead = 512;

// An instruction is a struct. Its `add` adds to each lane of `sum` the products of a word of the
// left operand with that lane's word of weights. `Floats` stands for any register here. Where the
// left operand is float32, a word of weights takes `kParts` steps, and `part` widens one of them.

struct WholeWords {
  [[maybe_unused]] static constexpr int kParts = 1;
  [[maybe_unused]] static HWY_INLINE Floats part(Floats words, int /*index*/) { return words; }
};

struct WidenedBFloat16 {
  static constexpr int kParts = 2;
  static HWY_INLINE Floats part(Floats words, int index) {
    const Int32s bits = hn::BitCast(IntTag(), words);
    return hn::BitCast(FloatTag(), index == 0 ? hn::ShiftLeft<16>(bits)
                                              : hn::ShiftLeft<16>(hn::ShiftRight<16>(bits)));
  }
  static HWY_INLINE Floats add(Floats sum, Floats left, Floats weights) {
    return add_product(sum, left, weights);
  }
};

struct WidenedInt8 : WidenedBFloat16 {
  static constexpr int kParts = 4;
  static HWY_INLINE Floats part(Floats words, int index) {
    const Int32s topmost = hn::ShiftLeftSame(hn::BitCast(IntTag(), words), 24 - 8 * index);
    return hn::ConvertTo(FloatTag(), hn::ShiftRight<24>(topmost));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2

/// Without VNNI: pairs of products are added in 16 bits, and those sums in 32.
struct PairedInt8 : WholeWords {
  static HWY_INLINE Floats add(Floats sum, Floats left, Floats weights) {
    alignas(64) static constexpr auto kOnes = [] {
      std::array<int16_t, 32> ones{};
      ones.fill(1);
      return ones;
    }();
    auto raw = sum.raw;
    decltype(raw) products;
    asm volatile(
        "vpmaddubsw %3, %2, %1\n"
        "vpmaddwd %4, %1, %1\n"
        "vpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(products)
        : "v"(left.raw), "v"(weights.raw), "m"(kOnes));
    return {raw};
  }
};

struct Vnni : WholeWords {
  static HWY_INLINE Floats add(Floats sum, Floats left, Floats weights) {
    auto raw = sum.raw;
#if HWY_TARGET <= HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(left.raw), "v"(weights.raw));
#else
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(raw) : "x"(left.raw), "x"(weights.raw));
#endif
    return {raw};
  }
};

#if HWY_TARGET <= HWY_AVX3
struct Avx512BFloat16 : WholeWords {
  static HWY_INLINE Floats add(Floats sum, Floats left, Floats weights) {
    auto raw = sum.raw;
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(left.raw), "v"(weights.raw));
    return {raw};
  }
};
#endif

#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128

struct NeonDot : WholeWords {
  static HWY_INLINE Floats add(Floats sum, Floats left, Floats weights) {
    auto raw = sum.raw;
    asm volatile(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b"
                 : "+w"(raw)
                 : "w"(left.raw), "w"(weights.raw));
    return Floats(raw);
  }
};

#endif

/// One tile of a job.
struct Tile {
  const std::byte* left = nullptr;
  const uint32_t* weights = nullptr;
  float* sums = nullptr;
  std::uintptr_t upcoming;
  int64_t upcoming_step;  // In bytes, for each word.
};

HWY_INLINE Floats repeat_word(const std::byte* word) {
  float bits = 0;
  std::memcpy(&bits, word, sizeof bits);
  return splat(bits);
}

template <class Instruction, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Job& job, const Tile& tile) {
  constexpr int64_t kLeftStep = Instruction::kParts * sizeof(float);
  Floats sums[kRows][kVectors];
  const std::byte* rows[kRows];
  TENON_UNROLLED
  for (int r = 0; r < kRows; ++r) {
    rows[r] = tile.left + r * job.left_stride;
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(0);
  }
  const auto* weights = reinterpret_cast<const float*>(tile.weights);
  std::uintptr_t upcoming = tile.upcoming;
  const int64_t upcoming_step = tile.upcoming_step;
  const int64_t end = job.words * kLeftStep;
  for (int64_t at = 0; at < end; at += kLeftStep, weights += kPanelColumns) {
    for (int64_t offset = 0; offset < upcoming_step; offset += 64) {
      prefetch_interleaved(upcoming + offset);
    }
    upcoming += upcoming_step;
    TENON_UNROLLED
    for (int i = 0; i < kVectors * kLanes; i += 16) __builtin_prefetch(weights + kWordsAhead + i);
    TENON_UNROLLED
    for (int part = 0; part < Instruction::kParts; ++part) {
      Floats across[kVectors];
      if (part > 0) hide(weights);  // Loading the words again spares the registers to keep them.
      TENON_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        across[v] = Instruction::part(load(weights + v * kLanes), part);
      }
      TENON_UNROLLED
      for (int r = 0; r < kRows; ++r) {
        const Floats left = repeat_word(rows[r] + at + part * sizeof(float));
        TENON_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = Instruction::add(sums[r][v], left, across[v]);
        }
      }
    }
  }
  store_sums(sums, {tile.sums, job.sums_stride, nullptr, nullptr}, 0);
}

template <class Instruction, int... kIndices>
constexpr auto list_tiles(std::integer_sequence<int, kIndices...>) {
  return std::array{
      &multiply_tile<Instruction, kIndices / kPanelVectors + 1, kIndices % kPanelVectors + 1>...};
}

/// The portable kernels have only tiles of a panel's full width, which keeps their code small.
template <class Instruction, int... kIndices>
constexpr auto list_wide_tiles(std::integer_sequence<int, kIndices...>) {
  return std::array{&multiply_tile<Instruction, kIndices / kPanelVectors + 1, kPanelVectors>...};
}

template <class Instruction>
void multiply(const Job& job) {
  static constexpr auto kTiles = [] {
    constexpr auto kAll = std::make_integer_sequence<int, kTileRows * kPanelVectors>();
    if constexpr (Instruction::kParts == 1) {
      return list_tiles<Instruction>(kAll);
    } else {
      return list_wide_tiles<Instruction>(kAll);
    }
  }();
  const EvenSplit tiles(job.rows, ceil_div(job.rows, kTileRows));
  const int64_t steps = job.words * tiles.count() * ceil_div(job.columns, kPanelColumns);
  Tile tile{.upcoming = job.upcoming, .upcoming_step = ceil_div(job.upcoming_bytes, steps)};
  for (int64_t column = 0; column < job.columns; column += kPanelColumns) {
    const int64_t vectors = ceil_div(std::min(kPanelColumns, job.columns - column), kLanes);
    tile.weights = job.weights + column * job.words;
    for (int64_t index = 0; index < tiles.count(); ++index) {
      const Range rows = tiles[index];
      tile.left = job.left + rows.begin * job.left_stride;
      tile.sums = job.sums + rows.begin * job.sums_stride + column;
      kTiles[(rows.size() - 1) * kPanelVectors + vectors - 1](job, tile);
      tile.upcoming += job.words * tile.upcoming_step;
    }
  }
}

template <class Instruction>
const Microkernel* describe(std::string_view name, Precision precision, LeftFormat left,
                            bool limits_pairs = false) {
  static const Microkernel kernel{.name = name,
                                  .precision = precision,
                                  .left = left,
                                  .panel_columns = kPanelColumns,
                                  .multiply = multiply<Instruction>,
                                  .limits_pairs = limits_pairs};
  return &kernel;
}

void list_microkernels(Precision precision, std::vector<const Microkernel*>* found) {
  [[maybe_unused]] const Instructions& has = instructions();
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (has.amx) found->push_back(&amx_microkernel(precision));
  if (precision == Precision::kBFloat16 && has.avx512_bf16) {
    found->push_back(describe<Avx512BFloat16>("AVX-512 BF16", precision, LeftFormat::kBFloat16));
  }
#endif
  if (precision == Precision::kBFloat16) {
    found->push_back(describe<WidenedBFloat16>("portable", precision, LeftFormat::kFloat32));
    return;
  }
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2
  if (HWY_TARGET <= HWY_AVX3 ? has.avx512_vnni : has.avx_vnni) {
    found->push_back(describe<Vnni>("VNNI", precision, LeftFormat::kUInt8));
  }
  found->push_back(describe<PairedInt8>("AVX", precision, LeftFormat::kUInt8, true));
#elif HWY_ARCH_ARM_A64 && HWY_TARGET < HWY_EMU128
  if (has.neon_dot) found->push_back(describe<NeonDot>("NEON dot", precision, LeftFormat::kInt8));
#endif
  found->push_back(describe<WidenedInt8>("portable", precision, LeftFormat::kFloat32));
}

}  // namespace
}  // namespace tenon::kernels::low_precision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels::low_precision {

HWY_EXPORT(list_microkernels);

std::vector<const Microkernel*> microkernels(Precision precision) {
  std::vector<const Microkernel*> found;
  HWY_DYNAMIC_DISPATCH(list_microkernels)(precision, &found);
  return found;
}

const Microkernel* bfloat16_microkernel() {
  const Microkernel* fastest = microkernels(Precision::kBFloat16).front();
  return fastest->left == LeftFormat::kBFloat16 ? fastest : nullptr;
}

}  // namespace tenon::kernels::low_precision
#endif
