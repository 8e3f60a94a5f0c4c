#include "tensor/float8.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tenon {
namespace {

struct Float8Format {
  int fraction_bits;
  int bias;
  /// The bits of the first magnitude past the finite ones, and those of the NaN that a cast gives.
  int overflow;
  int nan;
};

constexpr int kFloat8Sign = 0x80;

Float8Format float8_format(DType dtype) {
  return dtype == DType::kFloat8E5M2 ? Float8Format{2, 15, 0x7C, 0x7E}
                                     : Float8Format{3, 7, 0x7F, 0x7F};
}

}  // namespace

double from_float8(uint8_t bits, DType dtype) {
  const Float8Format format = float8_format(dtype);
  const int magnitude = bits & ~kFloat8Sign;
  // A subnormal number has the exponent of the smallest normal one, without the leading one.
  const int exponent = std::max(magnitude >> format.fraction_bits, 1);
  double value = std::ldexp(magnitude - ((exponent - 1) << format.fraction_bits),
                            exponent - format.bias - format.fraction_bits);
  if (magnitude >= format.overflow) {
    const bool is_infinite = magnitude == format.overflow && magnitude != format.nan;
    value = is_infinite ? std::numeric_limits<double>::infinity()
                        : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & kFloat8Sign) != 0 ? -value : value;
}

uint8_t to_float8(double value, DType dtype) {
  const Float8Format format = float8_format(dtype);
  int magnitude = std::isnan(value) ? format.nan : format.overflow;
  if (std::isfinite(value)) {
    const int exponent = std::max(value == 0 ? 0 : std::ilogb(value) + format.bias, 1);
    const double steps =
        std::rint(std::ldexp(std::abs(value), format.bias + format.fraction_bits - exponent));
    // Rounding up to the next power of two carries into the exponent by itself.
    magnitude = std::min(((exponent - 1) << format.fraction_bits) + static_cast<int>(steps),
                         format.overflow);
  }
  return static_cast<uint8_t>(magnitude | (std::signbit(value) ? kFloat8Sign : 0));
}

}  // namespace tenon
