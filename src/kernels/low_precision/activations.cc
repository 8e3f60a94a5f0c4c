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

#include "kernels/math_inl.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::kernels::low_precision::HWY_NAMESPACE {
namespace {

using namespace kernels::HWY_NAMESPACE::math;

// A row gets a remainder if its range is this many times the mean magnitude of its nonzero values.
// Rounding would then cost them 4% of that magnitude.
constexpr float kMostCrest = 36;

/// Loads and stores of whole vectors.
struct Whole {
  static HWY_INLINE Floats get(const float* from) { return load(from); }
  static HWY_INLINE void put(Floats x, float* to) { store(x, to); }
};

/// The same for a row's last few numbers.
struct Rest {
  int64_t count;

  HWY_INLINE Floats get(const float* from) const { return load_first(from, count); }
  HWY_INLINE void put(Floats x, float* to) const { store_first(x, to, count); }
};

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
void write_bfloat16(const float* values, int64_t count, std::byte* to) {
  auto* const halves = reinterpret_cast<uint16_t*>(to);
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes) {
    __m512i both;
    asm("vcvtne2ps2bf16 %1, %2, %0"
        : "=v"(both)
        : "v"(load(values + at).raw), "v"(load(values + at + kLanes).raw));
    _mm512_storeu_si512(halves + at, both);
  }
  for (; at < count; at += kLanes) {
    const int64_t rest = std::min(kLanes, count - at);
    __m256i some;
    asm("vcvtneps2bf16 %1, %0" : "=v"(some) : "v"(load_first(values + at, rest).raw));
    _mm256_mask_storeu_epi16(halves + at, static_cast<__mmask16>((1U << rest) - 1), some);
  }
}
#endif

void convert(const float* values, int64_t count, LeftFormat format, Quantization quantization,
             std::byte* to) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (format == LeftFormat::kBFloat16) return write_bfloat16(values, count, to);
#endif
  if (format == LeftFormat::kFloat32) {
    std::memcpy(to, values, count * sizeof(float));
  } else {
    write_bytes(values, count, format, to, Steps(quantization, format));
  }
}

int quantize_row(const float* values, int64_t count, LeftFormat format, std::byte* to,
                 int64_t stride, LeftRow* rows) {
  const Spread spread = measure_inline(values, count);
  const Quantization quantization = Quantization::covering(spread, format);
  const Steps steps(quantization, format);
  write_bytes(values, count, format, to, steps);
  rows[0] = {quantization};
  const bool has_outliers =
      (spread.high - spread.low) * spread.nonzeros > kMostCrest * spread.magnitudes;
  if (!has_outliers) return 1;
  write_bytes(values, count, format, to + stride, RemainingSteps{steps});
  rows[1] = {{quantization.scale / 254, format == LeftFormat::kInt8 ? 0.0F : 128.0F}, true};
  return 2;
}

/// Finishes one row of the result.
template <bool kIsInteger>
struct RowFinisher {
  const float* values;
  const float* remainder;  // May be null.
  Quantization whole;
  Quantization part;
  const float* weight_scales;
  const float* weight_sums;
  const float* scales;
  const float* bias;
  const float* residual;
  Clamp bounds;
  float* out;

  static HWY_INLINE Floats real_sum(const float* integers, Floats weight_sum, Quantization of) {
    const Floats sum = hn::ConvertTo(FloatTag(), hn::BitCast(IntTag(), load(integers)));
    return hn::NegMulAdd(weight_sum, splat(of.zero_point), sum) * splat(of.scale);
  }

  template <class Access>
  HWY_INLINE void at(int64_t column, Access access) const {
    Floats y = load(values + column);
    if constexpr (kIsInteger) {
      const Floats weight_sum = access.get(weight_sums + column);
      y = real_sum(values + column, weight_sum, whole);
      if (remainder != nullptr) y += real_sum(remainder + column, weight_sum, part);
    }
    if (kIsInteger || weight_scales != nullptr) y *= access.get(weight_scales + column);
    if (scales != nullptr) y *= access.get(scales + column);
    if (bias != nullptr) y += access.get(bias + column);
    if (residual != nullptr) y += access.get(residual + column);
    access.put(clamp(y, bounds.low, bounds.high), out + column);
  }
};

template <bool kIsInteger>
void finish_rows(const Sums& sums) {
  const Epilogue& epilogue = sums.epilogue;
  const int64_t columns = sums.columns;
  int64_t offset = 0;
  for (size_t r = 0; r < sums.rows.size(); ++r, offset += sums.out_stride) {
    const float* const values = sums.values + r * sums.stride;
    const Quantization whole = sums.rows[r].quantization;
    const bool has_remainder = r + 1 < sums.rows.size() && sums.rows[r + 1].is_remainder;
    if (has_remainder) ++r;
    const RowFinisher<kIsInteger> finisher{
        .values = values,
        .remainder = has_remainder ? values + sums.stride : nullptr,
        .whole = whole,
        .part = sums.rows[r].quantization,
        .weight_scales = sums.weight_scales,
        .weight_sums = sums.weight_sums,
        .scales = epilogue.scales,
        .bias = epilogue.bias,
        .residual = epilogue.residual != nullptr ? epilogue.residual + offset : nullptr,
        .bounds = epilogue.clamp,
        .out = sums.out + offset};
    int64_t column = 0;
    for (; column + kLanes <= columns; column += kLanes) finisher.at(column, Whole());
    if (column < columns) finisher.at(column, Rest{columns - column});
  }
}

void finish(const Sums& sums) {
  sums.weight_sums != nullptr ? finish_rows<true>(sums) : finish_rows<false>(sums);
}

const ActivationLoops* target_loops() {
  static constexpr ActivationLoops kLoops{measure, convert, quantize_row, finish};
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
