#include "kernels/low_precision/activations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_precision/activations.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/tile_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::low_precision::HWY_NAMESPACE {
namespace {

using namespace kernels::HWY_NAMESPACE;
using namespace math;

// A row gets a remainder if its range is this many times the mean magnitude of its nonzero values.
// Rounding would then cost them 4% of that magnitude.
constexpr float kMostCrest = 36;

class SpreadOfLanes {
 public:
  // GCC would not compile a default constructor for the target, as NEON's vectors need.
  HWY_INLINE SpreadOfLanes() : low_(splat(0)), high_(low_), magnitudes_(low_), nonzeros_(low_) {}

  HWY_INLINE void add(Floats first, Floats second) {
    low_ = hn::Min(low_, hn::Min(first, second));
    high_ = hn::Max(high_, hn::Max(first, second));
    magnitudes_ += hn::Abs(first) + hn::Abs(second);
    nonzeros_ += count(first) + count(second);
  }

  HWY_INLINE Spread total() const {
    return {hn::GetLane(hn::MinOfLanes(FloatTag(), low_)),
            hn::GetLane(hn::MaxOfLanes(FloatTag(), high_)), sum_of_lanes(magnitudes_),
            sum_of_lanes(nonzeros_)};
  }

 private:
  static HWY_INLINE Floats count(Floats x) { return hn::IfThenZeroElse(x == splat(0), splat(1)); }

  Floats low_;
  Floats high_;
  Floats magnitudes_;
  Floats nonzeros_;
};

HWY_INLINE Spread measure_inline(const float* values, int64_t count) {
  SpreadOfLanes spread;
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    spread.add(load(values + at), load(values + at + kLanes));
  }
  for (; at < count; at += kLanes) {
    spread.add(load_first(values + at, std::min(kLanes, count - at)), splat(0));
  }
  return spread.total();
}

Spread measure(const float* values, int64_t count) { return measure_inline(values, count); }

/// Writes the bytes of `count` integers, which `integers` gives as floats for each vector of
/// values.
template <class Integers>
HWY_INLINE void write_bytes(const float* values, int64_t count, LeftFormat format, std::byte* to,
                            Integers integers) {
  const hn::Rebind<uint8_t, FloatTag> tag;
  const auto sign = hn::Set(tag, format == LeftFormat::kInt8 ? 0x80 : 0);
  auto* const bytes = reinterpret_cast<uint8_t*>(to);
  int64_t at = 0;
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  // Narrowing four vectors together takes a quarter of the shuffles.
  for (; at + 4 * kLanes <= count && format == LeftFormat::kUInt8; at += 4 * kLanes) {
    __m512i parts[4];
    for (int i = 0; i < 4; ++i)
      parts[i] = _mm512_cvtps_epi32(integers(load(values + at + i * kLanes)).raw);
    const __m512i mixed = _mm512_packus_epi16(_mm512_packs_epi32(parts[0], parts[1]),
                                              _mm512_packs_epi32(parts[2], parts[3]));
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    _mm512_storeu_si512(bytes + at, _mm512_permutexvar_epi32(order, mixed));
  }
#endif
  for (; at + kLanes <= count; at += kLanes) {
    const auto narrow = hn::DemoteTo(tag, hn::NearestInt(integers(load(values + at))));
    hn::StoreU(hn::Xor(narrow, sign), tag, bytes + at);
  }
  if (at >= count) return;
  std::array<uint8_t, kLanes> last;
  const auto narrow =
      hn::DemoteTo(tag, hn::NearestInt(integers(load_first(values + at, count - at))));
  hn::StoreU(hn::Xor(narrow, sign), tag, last.data());
  std::memcpy(bytes + at, last.data(), std::min(kLanes, count - at));
}

/// Gives unsigned integers, before they are rounded and clamped.
struct Steps {
  HWY_INLINE Steps(Quantization quantization, LeftFormat format)
      : factor(quantization.scale > 0 ? 1 / quantization.scale : 0),
        zero(quantization.zero_point + (format == LeftFormat::kInt8 ? 128.0F : 0.0F)) {}

  HWY_INLINE Floats operator()(Floats x) const { return hn::MulAdd(x, splat(factor), splat(zero)); }

  float factor;
  float zero;
};

/// The part of a step that rounding leaves out, in 254ths and around 128.
struct RemainingSteps {
  Steps steps;

  HWY_INLINE Floats operator()(Floats x) const {
    const Floats exact = steps(x);
    const Floats rounded = hn::ConvertTo(FloatTag(), hn::NearestInt(clamp(exact, 0, 255)));
    return hn::MulAdd(exact - rounded, splat(254), splat(128));
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// Only processors with AVX-512 BF16 have microkernels that read bfloat16.
HWY_INLINE __m512i to_bfloat16(Floats first, Floats second) {
  __m512i both;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(first.raw), "v"(second.raw));
  return both;
}

void write_bfloat16(const InputRows& from, std::byte* to, int64_t stride) {
  const int64_t rest = from.length % (2 * kLanes);
  const int64_t whole = from.length - rest;
  const int64_t step = from.stride;
  const auto read = static_cast<__mmask32>((1U << rest) - 1);
  const auto written = stride != 0 ? ~__mmask32{0} : read;
  const float* values = from.data.floats();
  for (int64_t row = from.count; row > 0; --row, values += step, to += stride) {
    auto* const halves = reinterpret_cast<uint16_t*>(to);
    for (int64_t at = 0; at < whole; at += 2 * kLanes) {
      _mm512_storeu_si512(halves + at, to_bfloat16(load(values + at), load(values + at + kLanes)));
    }
    if (rest == 0) continue;
    const Floats first{_mm512_maskz_loadu_ps(static_cast<__mmask16>(read), values + whole)};
    const Floats second{
        _mm512_maskz_loadu_ps(static_cast<__mmask16>(read >> kLanes), values + whole + kLanes)};
    _mm512_mask_storeu_epi16(halves + whole, written, to_bfloat16(first, second));
  }
}

void copy_bfloat16(const InputRows& from, std::byte* to, int64_t stride) {
  const int64_t rest = from.length % (2 * kLanes);
  const int64_t whole = 2 * (from.length - rest);
  const int64_t step = 2 * from.stride;
  const auto read = static_cast<__mmask32>((1U << rest) - 1);
  const auto written = stride != 0 ? ~__mmask32{0} : read;
  const std::byte* bytes = from.data.bytes();
  for (int64_t row = from.count; row > 0; --row, bytes += step, to += stride) {
    for (int64_t at = 0; at < whole; at += kChunkBytes) {
      _mm512_storeu_si512(to + at, _mm512_loadu_si512(bytes + at));
      hide(to);  // The loop would otherwise become a call of memcpy.
    }
    if (rest == 0) continue;
    _mm512_mask_storeu_epi16(to + whole, written, _mm512_maskz_loadu_epi16(read, bytes + whole));
  }
}

/// These take the first `count` lanes.
HWY_INLINE Floats load_bfloat16(const std::byte* from, int64_t count) {
  const __m256i halves = _mm256_maskz_loadu_epi16(static_cast<__mmask16>((1U << count) - 1), from);
  return {_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(halves), 16))};
}

template <size_t kVectors>
HWY_INLINE void store_bfloat16(const Floats (&values)[kVectors], std::byte* to, int64_t count) {
  if constexpr (kVectors == 1) {
    _mm512_mask_storeu_epi16(to, (1U << count) - 1, to_bfloat16(values[0], values[0]));
  } else {
    TENON_UNROLLED
    for (size_t v = 0; v < kVectors; v += 2) {
      _mm512_storeu_si512(to + 2 * v * kLanes, to_bfloat16(values[v], values[v + 1]));
    }
  }
}
#endif

void convert_rows(const InputRows& from, LeftFormat format, Quantization quantization,
                  std::byte* to, int64_t stride) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (format == LeftFormat::kBFloat16) {
    return from.data.is_rounded() ? copy_bfloat16(from, to, stride)
                                  : write_bfloat16(from, to, stride);
  }
#endif
  const Steps steps(quantization, format);
  for (int64_t row = 0; row < from.count; ++row, to += stride) {
    const float* const values = from.data.floats() + row * from.stride;
    if (format != LeftFormat::kFloat32) {
      write_bytes(values, from.length, format, to, steps);
      continue;
    }
    const int64_t bytes = from.length * int64_t{sizeof(float)};
    std::memcpy(to, values, bytes);
    if (stride != 0) std::memset(to + bytes, 0, round_up(bytes, kChunkBytes) - bytes);
  }
}

int64_t quantize_rows(const InputRows& from, LeftFormat format, std::byte* to, int64_t stride,
                      LeftRow* rows) {
  // Each step for a row waits for the one before, so several rows take each step together.
  constexpr int64_t kAtOnce = 4;
  const int64_t length = from.length;
  int64_t written = 0;
  for (int64_t first = 0; first < from.count; first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, from.count - first);
    const float* values = from.data.floats() + first * from.stride;
    std::array<Spread, kAtOnce> spreads;
    std::array<Quantization, kAtOnce> quantizations;
    for (int64_t i = 0; i < count; ++i)
      spreads[i] = measure_inline(values + i * from.stride, length);
    for (int64_t i = 0; i < count; ++i)
      quantizations[i] = Quantization::covering(spreads[i], format);
    for (int64_t i = 0; i < count; ++i, values += from.stride) {
      const Spread& spread = spreads[i];
      const Steps steps(quantizations[i], format);
      write_bytes(values, length, format, to + written * stride, steps);
      rows[written++] = {quantizations[i]};
      const bool has_outliers =
          (spread.high - spread.low) * spread.nonzeros > kMostCrest * spread.magnitudes;
      if (!has_outliers) continue;
      write_bytes(values, length, format, to + written * stride, RemainingSteps{steps});
      rows[written++] = {
          {quantizations[i].scale / 254, format == LeftFormat::kInt8 ? 0.0F : 128.0F},
          LeftRow::Role::kRemainder};
    }
  }
  return written;
}

void gather_runs(const Gather& gather) {
  const auto [start, from_stride, runs, run_bytes, rows, top, to_stride] = gather;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* const from = start + row * from_stride;
    std::byte* to = top + row * to_stride;
    for (const int64_t run : runs) {
      int64_t at = 0;
      do {
        std::memcpy(to + at, from + run + at, kChunkBytes);
        hide(to);  // The loop would otherwise become a call of memcpy.
      } while ((at += kChunkBytes) < run_bytes);
      to += run_bytes;
    }
    std::memset(to, 0, kChunkBytes);
  }
}

HWY_INLINE Floats real_sum(const float* integers, Floats weight_sum, Quantization of) {
  const Floats sum = hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), load(integers)));
  return hn::NegMulAdd(weight_sum, splat(of.zero_point), sum) * splat(of.scale);
}

template <bool kIsPartial, size_t kVectors>
HWY_INLINE void add_residual(Input residual, int64_t count, Floats (&results)[kVectors]) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (residual.is_rounded()) {
    TENON_UNROLLED
    for (size_t v = 0; v < kVectors; ++v) {
      results[v] += load_bfloat16(residual.bytes() + 2 * v * kLanes, count);
    }
    return;
  }
#endif
  TENON_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) {
    const float* const from = residual.floats() + v * kLanes;
    results[v] += kIsPartial ? load_first(from, count) : load(from);
  }
}

template <bool kIsPartial, size_t kVectors>
HWY_INLINE void store_results(const Floats (&results)[kVectors], Output out, int64_t count) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (out.is_rounded()) return store_bfloat16(results, out.bytes(), count);
#endif
  TENON_UNROLLED
  for (size_t v = 0; v < kVectors; ++v) {
    float* const to = out.floats() + v * kLanes;
    kIsPartial ? store_first(results[v], to, count) : store(results[v], to);
  }
}

/// Finishes `kVectors` vectors of each row, or the row's last few columns if `kIsPartial`. What the
/// columns are scaled and shifted by stays in registers.
template <bool kIsInteger, int kVectors, bool kIsPartial>
HWY_NOINLINE int64_t finish_columns(const Sums& sums, int64_t column) {
  const int64_t count = kIsPartial ? sums.columns - column : kLanes;
  const auto get = [&](const float* from)
                       HWY_ATTR { return kIsPartial ? load_first(from, count) : load(from); };
  const Epilogue& epilogue = sums.epilogue;
  Floats factors[kVectors];
  Floats biases[kVectors];
  Floats weight_sums[kVectors];
  TENON_UNROLLED
  for (int v = 0; v < kVectors; ++v) {
    const int64_t at = column + v * kLanes;
    factors[v] = epilogue.scales != nullptr ? get(epilogue.scales + at) : splat(1);
    if (sums.weight_scales != nullptr) factors[v] *= get(sums.weight_scales + at);
    biases[v] = epilogue.bias != nullptr ? get(epilogue.bias + at) : splat(0);
    weight_sums[v] = kIsInteger ? get(sums.weight_sums + at) : splat(0);
  }
  const auto [low, high] = epilogue.clamp;
  const int64_t stride = sums.stride;
  const int64_t residual_stride = sums.residual_stride;
  const int64_t out_stride = sums.out_stride;
  const Input residual(epilogue.residual, !kIsInteger && epilogue.has_rounded_residual);
  const Output out(sums.out.floats(), !kIsInteger && sums.out.is_rounded());
  const float* values = sums.values + column;
  const LeftRow* const end = sums.rows.data() + sums.rows.size();
  int64_t finished = 0;
  for (const LeftRow* row = sums.rows.data(); row != end; ++row, values += stride) {
    if (row->role != LeftRow::Role::kPixel) continue;
    const bool has_remainder =
        kIsInteger && row + 1 != end && row[1].role == LeftRow::Role::kRemainder;
    Floats results[kVectors];
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) {
      const float* const sum = values + v * kLanes;
      Floats y = kIsInteger ? real_sum(sum, weight_sums[v], row->quantization) : load(sum);
      if (has_remainder) y += real_sum(sum + stride, weight_sums[v], row[1].quantization);
      results[v] = hn::MulAdd(y, factors[v], biases[v]);
    }
    if (residual.floats() != nullptr)
      add_residual<kIsPartial>(residual + (finished * residual_stride + column), count, results);
    TENON_UNROLLED
    for (int v = 0; v < kVectors; ++v) results[v] = clamp(results[v], low, high);
    store_results<kIsPartial>(results, out + (finished++ * out_stride + column), count);
  }
  return finished;
}

template <bool kIsInteger>
int64_t finish_rows(const Sums& sums) {
  constexpr int kWide = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
  int64_t finished = 0;
  int64_t column = 0;
  for (; column + kWide * kLanes <= sums.columns; column += kWide * kLanes) {
    finished = finish_columns<kIsInteger, kWide, false>(sums, column);
  }
  if (kWide > 2 && column + 2 * kLanes <= sums.columns) {
    finished = finish_columns<kIsInteger, 2, false>(sums, column);
    column += 2 * kLanes;
  }
  for (; column < sums.columns; column += kLanes) {
    finished = column + kLanes <= sums.columns ? finish_columns<kIsInteger, 1, false>(sums, column)
                                               : finish_columns<kIsInteger, 1, true>(sums, column);
  }
  return finished;
}

int64_t finish(const Sums& sums) {
  return sums.weight_sums != nullptr ? finish_rows<true>(sums) : finish_rows<false>(sums);
}

const ActivationLoops* target_loops() {
  static constexpr ActivationLoops kLoops{measure, convert_rows, quantize_rows, gather_runs,
                                          finish};
  return &kLoops;
}

}  // namespace
}  // namespace tenon::kernels::low_precision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::kernels::low_precision {

HWY_EXPORT(target_loops);

const ActivationLoops& activation_loops() { return *HWY_DYNAMIC_DISPATCH(target_loops)(); }

void Spread::include(const Spread& other) {
  low = std::min(low, other.low);
  high = std::max(high, other.high);
  magnitudes += other.magnitudes;
  nonzeros += other.nonzeros;
}

Quantization Quantization::covering(const Spread& spread, LeftFormat format) {
  const float lowest = format == LeftFormat::kInt8 ? -128 : 0;
  // The sum of large magnitudes may be infinite too, but only a NaN makes it NaN.
  const float scale = spread.high * (1.0F / 255) - spread.low * (1.0F / 255);
  if (std::isnan(spread.magnitudes) || !std::isfinite(scale)) {
    return {std::numeric_limits<float>::quiet_NaN(), lowest};
  }
  if (scale < std::numeric_limits<float>::min()) return {0, lowest};
  return {scale, lowest + static_cast<float>(static_cast<int>(0.5F - spread.low / scale))};
}

}  // namespace tenon::kernels::low_precision
#endif
