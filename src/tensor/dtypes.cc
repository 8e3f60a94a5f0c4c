#include "tensor/dtypes.h"

#include <array>
#include <bit>
#include <cmath>

namespace tenon {
namespace {

struct DTypeInfo {
  std::string_view name;
  size_t size;
};

// Indexed by the dtype's number.
constexpr std::array<DTypeInfo, 26> kDTypes{{
    {"invalid", 0},
    {"float32", 4},
    {"float64", 8},
    {"int32", 4},
    {"uint8", 1},
    {"int16", 2},
    {"int8", 1},
    {"string", sizeof(std::string)},
    {"complex64", 8},
    {"int64", 8},
    {"bool", 1},
    {"qint8", 1},
    {"quint8", 1},
    {"qint32", 4},
    {"bfloat16", 2},
    {"qint16", 2},
    {"quint16", 2},
    {"uint16", 2},
    {"complex128", 16},
    {"float16", 2},
    {"resource", sizeof(ObjectPtr)},
    {"variant", sizeof(ObjectPtr)},
    {"uint32", 4},
    {"uint64", 8},
    {"float8_e5m2", 1},
    {"float8_e4m3fn", 1},
}};

/// Drops the low `count` bits, rounding to nearest even.
uint32_t shift_rounding(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

constexpr uint32_t kHalfSign = 0x8000;
constexpr uint32_t kHalfInfinity = 0x7C00;
constexpr uint32_t kHalfSmallestNormal = 0x0400;
constexpr uint32_t kHalfExponentShift = (127 - 15) << 23;
constexpr int kHalfDroppedBits = 13;

uint32_t half_magnitude(float magnitude) {
  if (std::isnan(magnitude)) return kHalfInfinity | 0x200;
  if (magnitude >= 65520.0F) return kHalfInfinity;
  if (magnitude < 0x1p-14F) return static_cast<uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  return shift_rounding(std::bit_cast<uint32_t>(magnitude) - kHalfExponentShift, kHalfDroppedBits);
}

}  // namespace

std::string to_string(DType dtype) {
  const auto number = static_cast<size_t>(dtype);
  return number < kDTypes.size() ? std::string(kDTypes[number].name)
                                 : fmt::format("dtype {}", static_cast<int>(dtype));
}

size_t element_size(DType dtype) {
  if (!kAnyDType.contains(dtype)) refuse_dtype(dtype);
  return kDTypes[static_cast<size_t>(dtype)].size;
}

std::optional<DType> parse_dtype(std::string_view name) {
  for (size_t number = 1; number < kDTypes.size(); ++number) {
    if (kDTypes[number].name == name) return static_cast<DType>(number);
  }
  return std::nullopt;
}

void refuse_dtype(DType dtype) { fail(Code::kUnimplemented, "{} is not supported here", dtype); }

Float16::Float16(float value)
    : bits((std::signbit(value) ? kHalfSign : 0) | half_magnitude(std::fabs(value))) {}

Float16::operator float() const {
  const uint32_t rest = bits & ~kHalfSign;
  float magnitude = static_cast<float>(rest) * 0x1p-24F;
  if (rest >= kHalfSmallestNormal) {
    const uint32_t shift = rest >= kHalfInfinity ? 2 * kHalfExponentShift : kHalfExponentShift;
    magnitude = std::bit_cast<float>((rest << kHalfDroppedBits) + shift);
  }
  return (bits & kHalfSign) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value)
    : bits(std::isnan(value) ? 0x7FC0 : shift_rounding(std::bit_cast<uint32_t>(value), 16)) {}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace tenon
