#include "tenon/precision.h"

#include <algorithm>
#include <array>

#include "base/fail.h"

namespace tenon {
namespace {

constexpr std::array<std::string_view, 3> kPrecisionNames{"float32", "bfloat16", "int8"};

}  // namespace

std::string_view to_string(Precision precision) {
  return kPrecisionNames.at(static_cast<size_t>(precision));
}

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  require(found != kPrecisionNames.end(), "the precision is float32, bfloat16 or int8, not '{}'",
          name);
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

}  // namespace tenon
