// Integer types and rounding, for all of the library's own code.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon {

using std::int16_t;
using std::int32_t;
using std::int64_t;
using std::int8_t;
using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

/// For `count >= 0` and `divisor > 0`.
constexpr int64_t ceil_div(int64_t count, int64_t divisor) {
  return count / divisor + (count % divisor != 0 ? 1 : 0);
}

constexpr int64_t round_up(int64_t count, int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

}  // namespace tenon
